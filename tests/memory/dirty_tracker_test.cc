#include <random>

#include "support/memory.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

GuestRange Frames(uint64_t first, uint64_t count) { return {Page(first), count * kFrameSize}; }

// Stands in for KVM's log of the slot under test.
struct FakeKvm : SlotListener {
  absl::Status OnSlotChange(const Slot* /*before*/, const Slot* /*after*/) override {
    return answer;
  }
  absl::Status TakeDirtyLog(const Slot& /*slot*/, std::span<uint64_t> bitmap) override {
    bitmap[0] |= std::exchange(log, 0);
    return log_answer;
  }
  uint64_t log = 0;
  absl::Status answer;
  absl::Status log_answer;
};

struct DirtyTrackerTest : testing::Test {
  DirtyTrackerTest() { Must(memory.AddListener(kvm)); }

  FakeKvm kvm;
  GuestMemory memory;
  const SlotId slot = Must(memory.Create(Page(10), Pages(200), {.log_dirty = true}));
  const std::unique_ptr<DirtyTracker> tracker = memory.TrackDirtyPages();
};

TEST_F(DirtyTrackerTest, MergesTheGuestsWritesWithTheHosts) {
  EXPECT_THAT(tracker->Take(), IsEmpty());
  kvm.log = 0b1001;
  Poke(memory, Page(12) - 4, 1);
  ASSERT_OK(memory.View().Store<uint8_t>(Page(20), 1));
  ASSERT_OK(memory.Write(Page(70), std::vector<std::byte>(135 * kFrameSize)));
  Peek(memory, Page(30));
  EXPECT_THAT(tracker->Take(), ElementsAre(Frames(10, 4), Frames(20, 1), Frames(70, 135)));
  EXPECT_THAT(tracker->Take(), IsEmpty());
}

TEST_F(DirtyTrackerTest, TrackersAreIndependent) {
  kvm.log = 1;
  const auto late = memory.TrackDirtyPages();
  Poke(memory, Page(20), 1);
  EXPECT_THAT(late->Take(), ElementsAre(Frames(20, 1)));
  EXPECT_THAT(tracker->Take(), ElementsAre(Frames(10, 1), Frames(20, 1)));
}

TEST_F(DirtyTrackerTest, KeepsTheLogOfASlotThatGoes) {
  kvm.log = 1;
  ASSERT_OK(memory.Move(slot, Page(1000)));
  EXPECT_THAT(tracker->Take(), ElementsAre(Frames(10, 1), Frames(1000, 200)));
  kvm.log = 2;
  Poke(memory, Page(1005), 1);
  ASSERT_OK(memory.Delete(slot));
  EXPECT_THAT(tracker->Take(), ElementsAre(Frames(1001, 1), Frames(1005, 1)));
}

TEST_F(DirtyTrackerTest, WhatWasNotLoggedCountsAsWritten) {
  ASSERT_OK(memory.ChangeFlags(slot, {}));
  Poke(memory, Page(20), 1);
  EXPECT_THAT(tracker->Take(), IsEmpty());
  ASSERT_OK(memory.ChangeFlags(slot, {.log_dirty = true}));
  EXPECT_THAT(tracker->Take(), ElementsAre(Frames(10, 200)));

  kvm.answer = absl::AbortedError("vetoed");
  EXPECT_THAT(memory.Delete(slot), FailsWith("vetoed"));
  EXPECT_THAT(tracker->Take(), ElementsAre(Frames(10, 200)));

  kvm.log_answer = absl::InternalError("lost");
  EXPECT_THAT(tracker->Take(), ElementsAre(Frames(10, 200)));
}

TEST_F(DirtyTrackerTest, APinMarksItsPagesWhereTheyAreOnRelease) {
  ASSERT_OK(memory.ChangeFlags(slot, {}));
  {
    const Pin reading = Must(memory.PinRange(Frames(15, 1), Access::kRead));
    const Pin writing = Must(memory.PinRange(Frames(12, 2), Access::kWrite));
    ASSERT_OK(memory.Move(slot, Page(1010)));
    ASSERT_OK(memory.ChangeFlags(slot, {.log_dirty = true}));
    tracker->Take();
  }
  EXPECT_THAT(tracker->Take(), ElementsAre(Frames(1012, 2)));
}

TEST_F(DirtyTrackerTest, APinOutlivesItsSlotAndStillMarksItsPages) {
  const HostMemory host = memory.View().Find(slot)->host;
  {
    const Pin pin = Must(memory.PinRange(Frames(12, 1), Access::kWrite));
    ASSERT_OK(memory.Delete(slot));
    Must(memory.Create(Page(4090), host, {.log_dirty = true}));
    EXPECT_THAT(tracker->Take(), ElementsAre(Frames(4090, 200)));
  }
  EXPECT_THAT(tracker->Take(), ElementsAre(Frames(4092, 1)));
}

TEST_F(DirtyTrackerTest, KeepsTheLogOfAListenerThatGoes) {
  kvm.log = 1;
  memory.RemoveListener(kvm);
  EXPECT_THAT(tracker->Take(), ElementsAre(Frames(10, 1)));
}

TEST_F(DirtyTrackerTest, ACopyKeptUpByItMissesNoWrite) {
  std::map<GuestAddress, uint64_t> copy;
  const auto catch_up = [&] {
    for (const GuestRange run : tracker->Take()) {
      for (GuestAddress page = run.start; page < run.end(); page = page + kFrameSize) {
        copy[page] = Must(memory.View().Load<uint64_t>(page));
      }
    }
  };
  for (uint64_t round = 1; round <= 100; ++round) {
    std::atomic<bool> done = false;
    const std::jthread writer([&] {
      for (uint64_t page = 10; page < 210; ++page) Must(memory.View().Store(Page(page), round));
      done = true;
    });
    while (!done) catch_up();
    catch_up();
    ASSERT_THAT(copy, AllOf(testing::SizeIs(200), testing::Each(testing::Pair(testing::_, round))));
  }
}

}  // namespace
}  // namespace kvmcore
