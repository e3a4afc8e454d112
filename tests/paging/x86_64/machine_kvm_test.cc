#include <sys/fsuid.h>

#include "paging/pager_fixture.h"
#include "support/process.h"
#include "support/scheduler.h"
#include "support/toucher.h"

namespace kvmcore {
namespace {

MachineConfig PagedToucher(std::shared_ptr<PageStore> swap) {
  return {.kernel = GuestPath("toucher"),
          .memory = 64_MiB,
          .memory_limit = 16_MiB,
          .swap = std::move(swap)};
}

constexpr GuestRange kArea = {GuestAddress(16_MiB), 24_MiB};

TEST(PagedMachine, LosesNoGuestWrite) {
  const auto machine = Must(Machine::Create(PagedToucher(nullptr)));
  ASSERT_OK(machine->Start());
  Toucher toucher(machine->memory());
  toucher.Touch(kArea);
  EXPECT_TRUE(Eventually([&] { return toucher.passes() >= 2; }));
  machine->Pause();
  for (uint64_t offset = 0; offset < kArea.size; offset += kFrameSize) {
    ASSERT_LE(Peek(machine->memory(), kArea.start + offset) - toucher.passes(), 1) << offset;
  }
  EXPECT_GT(machine->pager()->stats().loaded, 0);
}

TEST(PagedMachine, StopsWithItsSwapsError) {
  const auto swap = std::make_shared<FakeStore>();
  swap->on_read = [](uint64_t, uint64_t) { return absl::InternalError("bad sector"); };
  const auto machine = Must(Machine::Create(PagedToucher(swap)));
  Toucher(machine->memory()).Order(kArea);
  EXPECT_THAT(machine->Run(), FailsAs(Code::kInternal, "bad sector"));
}

TEST(PagedMachine, TheGuestGetsAsynchronousFaultsOnlyIfAllowed) {
  for (const bool allowed : {true, false}) {
    MachineConfig config = SchedulerGuest(2, allowed);
    config.memory_limit = 16_MiB;
    const auto machine = Must(Machine::Create(config));
    ASSERT_OK(machine->Start());
    for (const uint32_t vcpu : {0, 1}) {
      EXPECT_TRUE(
          Eventually([&] { return SchedulerCount(*machine, vcpu, SCHEDULER_TOUCHED) > 100; }));
      EXPECT_EQ(SchedulerCount(*machine, vcpu, SCHEDULER_NOT_PRESENT) != 0, allowed);
    }
  }
}

TEST(PagedMachine, NeedsALimitThatAGuestCanLiveIn) {
  MachineConfig config = PagedToucher(nullptr);
  config.memory_limit = 15_MiB;
  EXPECT_THAT(Machine::Create(config), FailsWith("at least 16 MiB"));
  config.memory_limit.reset();
  EXPECT_EQ(Must(Machine::Create(config))->pager(), nullptr);
}

TEST(PagedMachine, TheExampleOfASourceRuns) {
  EXPECT_EQ(Execute({KVMCORE_BINARY_DIR "/bin/page_source"}).out,
            "page 1000000 holds 64; 1 of 268435456 pages is resident\n");
}

}  // namespace
}  // namespace kvmcore
