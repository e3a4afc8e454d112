#include "machine/ram/dirty_logging.h"

#include "support/memory.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(DirtyLogging, IsOnWhileAnyoneHoldsItAndEachHolderHasItsOwnPages) {
  GuestMemory memory;
  Must(memory.Create(Page(0), Pages(8)));
  const auto is_on = [&] {
    bool logs = false;
    memory.View().ForEachSlot([&](const Slot& slot) { logs = slot.flags.log_dirty; });
    return logs;
  };
  DirtyLogging logging(memory);
  EXPECT_FALSE(is_on());

  auto first = Must(logging.Hold());
  Poke(memory, Page(1), 1);
  auto second = Must(logging.Hold());
  Poke(memory, Page(2), 1);
  EXPECT_THAT(Must(first->Take()), ElementsAre(GuestRange{Page(1), 2 * kFrameSize}));
  first.reset();
  EXPECT_TRUE(is_on() && logging.flags_for_a_new_slot().log_dirty);
  EXPECT_THAT(Must(second->Take()), ElementsAre(GuestRange{Page(2), kFrameSize}));

  second.reset();
  EXPECT_FALSE(is_on() || logging.flags_for_a_new_slot().log_dirty);
}

}  // namespace
}  // namespace kvmcore
