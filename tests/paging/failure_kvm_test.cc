#include "paging/pager_fixture.h"
#include "support/files.h"

namespace kvmcore {
namespace {

PAGER_SUITE(Failure);

absl::Status Touch(const GuestMemory& memory, uint64_t page) {
  return memory.View().Load<uint64_t>(Page(page)).status();
}

TEST_P(Failure, IsLatchedAndReportedBeforeAnyFaultIsReleased) {
  source->on_read = [&, hold = gate.Holding(1, 1)](uint64_t page, uint64_t count) {
    return page == 9 ? absl::InternalError("bad sector") : hold(page, count);
  };
  std::atomic<int> released = 0;
  std::atomic<int> reports = 0;
  Start({.source = source, .on_failure = [&](const absl::Status& error) {
           Dawdle();
           EXPECT_THAT(error, FailsAs(Code::kInternal, "bad sector"));
           EXPECT_EQ(released, 0);
           ++reports;
         }});
  ASSERT_OK(Touch(memory, 100));
  const auto fail = [&](uint64_t page) {
    EXPECT_THAT(Touch(memory, page), FailsWith("bad sector"));
    ++released;
  };
  {
    const std::jthread bystander(fail, 1);
    EXPECT_TRUE(Eventually([&] { return gate.held == 1; }));
    fail(9);
  }
  EXPECT_EQ(reports, 1);
  uint64_t word = 0;
  EXPECT_THAT(memory.Read(Page(100), WritableBytesOf(word)), FailsWith("bad sector"));
  EXPECT_THAT(memory.View().Write(Page(100), BytesOf(word)), FailsWith("bad sector"));
  EXPECT_THAT(memory.PinRange({Page(100), 1}, Access::kRead), FailsWith("bad sector"));
  EXPECT_THAT(pager->Discard(HostPages(0, 2)), FailsWith("bad sector"));
}

TEST_P(Failure, AFileThatShrinksIsNamed) {
  const ScratchDirectory files;
  const std::string path = files.Write("ram", std::string(8_KiB, 'x'));
  Start({.size = 8_KiB, .source = Must(OpenFileSource(path, 8_KiB))});
  std::filesystem::resize_file(path, 5000);
  EXPECT_THAT(Touch(memory, 1), FailsWith("ram' shrank"));
}

TEST_P(Failure, NoPinIsGrantedOverPagesThatCannotBeRead) {
  source->on_read = [](uint64_t, uint64_t) { return absl::InternalError("bad sector"); };
  Start({.source = source});
  EXPECT_THAT(memory.PinRange({Page(1) + 5, 1}, Access::kRead), FailsWith("bad sector"));
}

TEST_P(Failure, AFailedWriteEndsEveryWait) {
  swap->on_write = [](uint64_t, uint64_t) { return absl::ResourceExhaustedError("disk full"); };
  Start({.limit = 1_MiB, .swap = swap});
  EXPECT_THAT(memory.Write(Page(0), std::vector(4_MiB, std::byte{1})), FailsWith("disk full"));
}

TEST_P(Failure, MemoryDoesNotOutliveItsPagerAsZeros) {
  Start({.source = source});
  pager.reset();
  EXPECT_THAT(Touch(memory, 0), FailsAs(Code::kFailedPrecondition, "pager"));
}

}  // namespace
}  // namespace kvmcore
