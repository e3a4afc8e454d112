// Machines that are saved into a page cache, and restored from it.
#include "kvmcore/machine/machine.h"
#include "snapshot/working_set.h"
#include "support/cache.h"
#include "support/memory.h"
#include "support/testing.h"
#include "support/toucher.h"

namespace kvmcore {
namespace {

constexpr GuestRange kFilled = {GuestAddress(16_MiB), 32_MiB};

struct CachedMachine : testing::Test {
  // Each page of `kFilled` holds its address in its second word.
  void SaveBase(MachineConfig config = {.memory = 64_MiB}) const {
    config.kernel = GuestPath("toucher");
    config.cache = cache.options();
    const auto machine = Must(Machine::Create(config));
    for (GuestAddress page = kFilled.start; page < kFilled.end(); page = page + kFrameSize) {
      Poke(machine->memory(), page + 8, page.value());
    }
    Must(machine->Start());
    Toucher(machine->memory()).Touch({});
    Must(machine->Save(shelf["base"], {}));
  }

  std::unique_ptr<Machine> Restore(const std::string& name, MachineConfig base = {}) const {
    if (!base.cache) base.cache = cache.options();
    const Snapshot snapshot = Must(Snapshot::Open(shelf[name]));
    auto machine = Must(Machine::Restore(snapshot, snapshot.config(base)));
    Must(machine->Start());
    return machine;
  }

  static void ExpectFilled(Machine& machine) {
    for (GuestAddress page = kFilled.start; page < kFilled.end(); page = page + kFrameSize) {
      ASSERT_EQ(Peek(machine.memory(), page + 8), page.value());
    }
  }

  static PagerStats PagerOf(const Machine& machine) {
    return machine.stats().pager.value_or(PagerStats());
  }

  const SnapshotShelf shelf;
  const ScratchCache cache;
};

TEST_F(CachedMachine, ASaveFillsTheCacheAndARestoreThenNeedsNoPager) {
  SaveBase();
  EXPECT_EQ(cache.held_bytes(), kFilled.size);
  const auto recording = Restore("base");
  const auto machine = Restore("base");
  Toucher(machine->memory()).Touch({});
  const uint64_t faults = PagerOf(*machine).faults;
  Toucher(machine->memory()).Touch(kFilled);
  ExpectFilled(*machine);
  EXPECT_EQ(PagerOf(*machine).faults, faults);
  EXPECT_EQ(Peek(recording->memory(), kFilled.start), 0);
}

TEST_F(CachedMachine, ADiffNeedsNoLogAndHoldsOnlyWhatHasChanged) {
  SaveBase();
  std::string parent = "base";
  for (const uint64_t size : {100_MiB, 9_MiB}) {
    ASSERT_OK(DropCache(cache.options()));
    const auto machine = Restore(parent, {.cache = cache.options(size)});
    machine->memory().View().ForEachSlot(
        [](const Slot& slot) { EXPECT_FALSE(slot.flags.log_dirty); });
    ExpectFilled(*machine);
    for (const std::string& name : {parent + "1", parent + "2"}) {
      Toucher toucher(machine->memory());
      toucher.Touch(kFilled, 1_MiB);
      toucher.Touch({});
      machine->Pause();
      ASSERT_OK(machine->Save(shelf[name], {.diff = true}));
      ASSERT_OK(machine->Save(shelf[name + "-full"], {.format = MemoryFormat::kRaw}));
      EXPECT_OK(CompareMemory(shelf[name], shelf[name + "-full"]));
      EXPECT_THAT(Must(Snapshot::Open(shelf[name])).info().data_bytes,
                  AllOf(testing::Ge(1_MiB), testing::Lt(1_MiB + 64_KiB)));
      machine->Resume();
    }
    parent += "1";
  }
}

TEST_F(CachedMachine, AWarmRestoreStillListsJustThePagesThatItNeeds) {
  SaveBase();
  {
    const auto machine = Restore("base");
    Toucher(machine->memory()).Touch(kFilled, 256_KiB);
    for (uint64_t at = 0; at < 8_MiB; at += 1_MiB) Peek(machine->memory(), kFilled.start + at);
  }
  uint64_t read = 0;
  uint64_t written = 0;
  for (const snapshot::ListedRun& run :
       snapshot::WorkingSet(*ImageOf(shelf["base"]), {}).SureRuns()) {
    if (!kFilled.Contains(GuestAddress(run.extent().offset))) continue;
    (run.is_written ? written : read) += run.extent().size;
  }
  EXPECT_EQ(written, 256_KiB);
  EXPECT_THAT(read, AllOf(testing::Ge(28_KiB), testing::Le(256_KiB + 32_KiB)));

  ExpectFilled(*Restore("base"));  // It has its copies of the written ones made ahead.
}

TEST_F(CachedMachine, UnderALimitCleanPagesAreDroppedAndTheCacheDoesNotGrow) {
  SaveBase();
  for (const bool is_warm : {true, false}) {
    if (!is_warm) Must(DropCache(cache.options()));
    const auto machine = Restore("base", {.memory_limit = 16_MiB});
    Poke(machine->memory(), kFilled.start, 7);
    for (int pass = 0; pass < 2; ++pass) ExpectFilled(*machine);
    EXPECT_EQ(Peek(machine->memory(), kFilled.start), 7);
    EXPECT_GT(PagerOf(*machine).evicted_clean * kFrameSize, 16_MiB);
    EXPECT_LT(PagerOf(*machine).swapped_bytes, 64_KiB);
    ASSERT_OK(machine->Save(shelf["next"], {}));
    EXPECT_EQ(cache.held_bytes(), is_warm ? kFilled.size : 0);
  }
}

TEST_F(CachedMachine, AnUntrackedDiffHoldsAPageThatWasChangedBackAndDropped) {
  SaveBase();
  const Snapshot base = Must(Snapshot::Open(shelf["base"]));
  const auto machine = Must(
      Machine::Restore(base, base.config({.memory_limit = 64_MiB}), {.track_dirty_pages = false}));
  ASSERT_OK(machine->Start());
  const auto save_with = [&](uint64_t value, const std::string& name, bool diff) {
    for (uint64_t at = 0; at < kFilled.size; at += kFrameSize)
      Poke(machine->memory(), kFilled.start + at, value);
    machine->Pause();
    if (diff) Must(machine->SetMemoryLimit(16_MiB));
    EXPECT_TRUE(!diff || Eventually([&] { return PagerOf(*machine).evicted_clean > 1000; }));
    Must(machine->Save(shelf[name], {.diff = diff, .track_dirty_pages = false, .plain = true}));
  };
  save_with(7, "changed", /*diff=*/false);
  save_with(0, "back", /*diff=*/true);
  ASSERT_OK(machine->Save(shelf["full"], {}));
  EXPECT_OK(CompareMemory(shelf["back"], shelf["full"]));
}

TEST_F(CachedMachine, WithNoUsableCacheARestoreGoesOnAndSaysWhy) {
  SaveBase();
  absl::Status warning;
  const auto machine =
      Restore("base", {.on_warning = [&](const absl::Status& why) { warning = why; },
                       .cache = CacheOptions{.directory = shelf.directory.path()}});
  EXPECT_THAT(warning, FailsWith("tmpfs"));
  EXPECT_NE(machine->pager(), nullptr);
  ExpectFilled(*machine);
}

TEST_F(CachedMachine, WarmingSaysWhatDoesNotFit) {
  SaveBase();
  const Snapshot base = Must(Snapshot::Open(shelf["base"]));
  EXPECT_THAT(base.Warm(cache.options(9_MiB)), FailsAs(Code::kResourceExhausted, "24 MiB"));
  EXPECT_OK(base.Warm(cache.options()));
  EXPECT_EQ(cache.held_bytes(), kFilled.size);
  ASSERT_OK(base.Merge(shelf["raw"], MemoryFormat::kRaw));
  EXPECT_THAT(Must(Snapshot::Open(shelf["raw"])).Warm(cache.options()),
              FailsAs(Code::kFailedPrecondition, "raw"));
}

}  // namespace
}  // namespace kvmcore
