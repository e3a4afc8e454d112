#include "migration/missing_pages.h"

#include "support/testing.h"

namespace kvmcore::migration {
namespace {

TEST(MissingPages, OneThatIsReadAheadBeforeTheUnloadIsFetchedAgain) {
  MissingPages missing;
  missing.Add({.offset = 0, .frames = 1});
  const std::jthread source([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      missing.remote().Deliver(
          {.header = {.data = 1}, .data = std::vector(kFrameSize, std::byte{7})});
      std::this_thread::yield();
    }
  });
  const auto first_byte = [&] {
    std::vector<std::byte> page(kFrameSize);
    Must(missing.Supply(0, page));
    return page[0];
  };
  EXPECT_EQ(first_byte(), std::byte{7});
  missing.NoteUnloaded();
  EXPECT_EQ(first_byte(), std::byte{7});
  EXPECT_EQ(missing.bytes(), 0);
}

}  // namespace
}  // namespace kvmcore::migration
