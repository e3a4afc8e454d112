// The model of hackbench in 2007, and its parts.
#include "mmu/hackbench/hackbench.h"

#include "mmu/hackbench/processes.h"
#include "mmu/hackbench/scheduler.h"
#include "support/must.h"
#include "support/testing.h"

namespace kvmcore::hackbench {
namespace {

TEST(HackbenchScheduler, WokenTasksPreemptInOrderUntilASliceEnds) {
  Scheduler scheduler;
  for (TaskId child = 1; child <= 2; ++child) {
    ASSERT_EQ(scheduler.Fork(), child);
    ASSERT_EQ(scheduler.RunAt({}), child);
    scheduler.Sleep();
    ASSERT_EQ(scheduler.RunAt({}), 0);
  }
  scheduler.Wake(2);
  scheduler.Wake(1);
  EXPECT_EQ(scheduler.RunAt({}), 2);
  EXPECT_EQ(scheduler.RunAt(Scheduler::kTimeSlice / 2), 2);
  EXPECT_EQ(scheduler.RunAt(Scheduler::kTimeSlice), 1);
  scheduler.Sleep();
  EXPECT_EQ(scheduler.RunAt(Scheduler::kTimeSlice), 0);
}

TEST(HackbenchProcesses, AForkSharesAPageUntilItIsWritten) {
  constexpr uint32_t kAddress = 0x0804'a000;
  constexpr std::array kPage = {PageRun{.start = kAddress, .pages = 1, .is_written = true}};
  GuestMemory memory;
  Must(Processes::Boot(memory));
  shadow::Pool pool(64, {}, shadow::k32Bit);
  shadow::Cpu cpu(memory, pool, {}, {}, Processes::kKernelDirectory);
  Processes processes(memory, cpu);
  const auto access = [&](const Process& process, bool write) {
    cpu.LoadCr3(process.directory);
    return cpu.Access(shadow::VirtualAddress(kAddress), {.write = write, .user = true});
  };

  Process parent = processes.CreateEmpty();
  cpu.LoadCr3(parent.directory);
  processes.Touch(parent, kPage);
  const std::optional<GuestAddress> original = access(parent, true);
  ASSERT_TRUE(original);

  Process child = processes.Fork(parent);
  EXPECT_FALSE(access(parent, true));
  EXPECT_FALSE(access(child, true));
  EXPECT_EQ(access(child, false), original);
  processes.Touch(child, kPage);
  EXPECT_THAT(access(child, true), testing::Optional(Not(original)));
  EXPECT_EQ(access(parent, false), original);

  processes.Exit(child);
  EXPECT_FALSE(access(child, false));
}

TEST(Hackbench, FortyTasksAreWithinTwiceThePublishedTimes) {
  constexpr double kNative = 0.25;
  std::vector<double> times;
  for (const auto& [mode, published] :
       {std::pair(ShadowMode::kNoPageCache, 2.8), std::pair(ShadowMode::kPageCache, 0.55),
        std::pair(ShadowMode::kCr3Cache, 0.36)}) {
    const Outcome outcome =
        Must(hackbench::Run({.groups = 1, .native_seconds = kNative, .scenario = {.mode = mode}}));
    EXPECT_EQ(outcome.messages_received, kMessagesInAGroup);
    EXPECT_GT(outcome.counts.guest_faults, 0);
    times.push_back(kNative + outcome.counts.ModelledSeconds());
    EXPECT_THAT(times.back() / published, AllOf(testing::Gt(0.5), testing::Lt(2)));
  }
  EXPECT_TRUE(std::ranges::is_sorted(times, std::greater()));
}

}  // namespace
}  // namespace kvmcore::hackbench
