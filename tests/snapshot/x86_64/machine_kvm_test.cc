// Saving and restoring the small guests.
#include <sys/resource.h>

#include <csignal>
#include <random>

#include "machine/saved_state.h"
#include "snapshot/working_set.h"
#include "support/scheduler.h"
#include "support/snapshots.h"
#include "support/testing.h"
#include "support/toucher.h"

namespace kvmcore {
namespace {

using enum MemoryFormat;

constexpr GuestRange kArea = {GuestAddress(16_MiB), 24_MiB};

bool KernelIsAtLeast(int major, int minor) {
  std::istringstream release(ReadFile("/proc/sys/kernel/osrelease"));
  std::pair<int, int> version;
  release >> version.first;
  release.ignore() >> version.second;
  return version >= std::pair(major, minor);
}

struct Saved : testing::Test {
  // Each page of `kArea` holds its address in its second word.
  static std::unique_ptr<Machine> Start(MachineConfig config = {.memory = 64_MiB}) {
    config.kernel = GuestPath("toucher");
    auto machine = Must(Machine::Create(config));
    for (GuestAddress page = kArea.start; page < kArea.end(); page = page + kFrameSize)
      Poke(machine->memory(), page + 8, page.value());
    Must(machine->Start());
    Toucher(machine->memory()).Touch({});
    return machine;
  }
  absl::StatusOr<std::unique_ptr<Machine>> Restore(const std::string& name,
                                                   const RestoreOptions& options = {},
                                                   const MachineConfig& base = {}) const {
    ASSIGN_OR_RETURN(const Snapshot snapshot, Snapshot::Open(shelf[name]));
    ASSIGN_OR_RETURN(auto machine, Machine::Restore(snapshot, snapshot.config(base), options));
    RETURN_IF_ERROR(machine->Start());
    return machine;
  }
  static void Touch(Machine& machine, GuestRange range, uint64_t share = 0) {
    Toucher toucher(machine.memory());
    toucher.Touch(range, share);
    toucher.Touch({});
  }
  void ExpectADiffThatEqualsAFullOne(Machine& machine, const std::string& name) const {
    machine.Pause();
    ASSERT_OK(machine.Save(shelf[name], {.diff = true}));
    ASSERT_OK(machine.Save(shelf[name + "-full"], {kRaw}));
    EXPECT_OK(CompareMemory(shelf[name], shelf[name + "-full"]));
    machine.Resume();
  }

  const SnapshotShelf shelf;
};

TEST_F(Saved, AGuestGoesOnFromWhereItWasHoweverItIsRestored) {
  auto machine = Start({.vcpus = 2, .memory = 64_MiB, .memory_limit = 16_MiB});
  Toucher(machine->memory()).Touch(kArea);
  for (int round = 0; round < 8; ++round) {
    const std::string name = std::to_string(round);
    ASSERT_OK(
        machine->Save(shelf[name], {round % 4 == 1 || round == 6 ? kRaw : kPacked, round % 4 > 1}));
    machine = Must(Restore(name, {.eager = round == 3},
                           {.memory_limit = round > 4 ? std::optional(16_MiB) : std::nullopt}));
    EXPECT_EQ(machine->pager() == nullptr, round == 1 || round == 3);
    const Toucher toucher(machine->memory());
    EXPECT_TRUE(Eventually([&, before = toucher.passes()] { return toucher.passes() > before; }));
  }
  machine->Pause();
  const uint64_t passes = Toucher(machine->memory()).passes();
  for (GuestAddress page = kArea.start; page < kArea.end(); page = page + kFrameSize) {
    ASSERT_LE(Peek(machine->memory(), page) - passes, 1);
    ASSERT_EQ(Peek(machine->memory(), page + 8), page.value());
  }
}

TEST_F(Saved, ADiffHoldsWhatTheGuestAndTheHostWroteAbove4GiBToo) {
  const auto machine = Start({.memory = 4_GiB + 4_KiB});
  EXPECT_THAT(machine->Save(shelf["early"], {.diff = true}), FailsAs(Code::kFailedPrecondition));
  ASSERT_OK(machine->Save(shelf["base"], {}));
  Touch(*machine, {GuestAddress(4_GiB), 1_GiB}, 1_MiB);
  Poke(machine->memory(), GuestAddress(5_GiB), 7);
  Poke(machine->memory(), kArea.start + 8, 0);
  ExpectADiffThatEqualsAFullOne(*machine, "diff");
  EXPECT_THAT(Must(Snapshot::Open(shelf["diff"])).info().data_bytes,
              AllOf(testing::Gt(1_MiB), testing::Lt(1_MiB + 64_KiB)));
  EXPECT_EQ(Peek(Must(Restore("diff"))->memory(), GuestAddress(5_GiB)), 7);
}

TEST_F(Saved, ASnapshotThatADiffNeedsIsNotReplaced) {
  const auto machine = Start();
  ASSERT_OK(machine->Save(shelf["base"], {}));
  ASSERT_OK(machine->Save(shelf["diff"], {.diff = true}));
  EXPECT_THAT(machine->Save(shelf["base"], {}), FailsAs(Code::kInvalidArgument, "diff"));
  remove(shelf["diff"].memory);
  EXPECT_THAT(machine->Save(shelf["next"], {.diff = true}),
              FailsAs(Code::kFailedPrecondition, "parent"));
  EXPECT_OK(machine->Save(shelf["base"], {}));
  machine->Stop();
  EXPECT_THAT(machine->Save(shelf["next"], {}), FailsAs(Code::kFailedPrecondition, "stopped"));
}

TEST_F(Saved, NoOutputIsLostOrRepeated) {
  const std::string text(1500, 'x');
  std::string output;
  MachineConfig config = {.kernel = GuestPath("echo"), .memory = 8_MiB};
  config.console.on_output = [&](std::string_view more) { output += more; };
  auto machine = Must(Machine::Create(config));
  machine->SendToConsole(text);
  for (int round = 0; round < 10; ++round) {
    Must(machine->Start());
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    machine->Pause();  // Nearly always amid an exit.
    ASSERT_OK(machine->Save(shelf["a"], {kRaw}));
    const Snapshot snapshot = Must(Snapshot::Open(shelf["a"]));
    machine = Must(Machine::Restore(snapshot, snapshot.config(config)));
  }
  machine->SendToConsole(".");
  EXPECT_EQ(Must(machine->Run()), StopReason::kPowerOff);
  EXPECT_EQ(output, ">" + text);
}

TEST_F(Saved, OnlyWhatIsTouchedIsLoadedAndTheNextRestoreFetchesThatAhead) {
  ASSERT_OK(Start()->Save(shelf["a"], {}));
  const auto loaded = [](Machine& machine) { return machine.pager()->stats().loaded * kFrameSize; };
  for (const bool recorded : {false, true}) {
    const auto machine = Must(Restore("a"));
    if (recorded) {
      EXPECT_TRUE(Eventually([&] { return loaded(*machine) >= 1_MiB; }));
    }
    Touch(*machine, kArea, 1_MiB);
    EXPECT_EQ(machine->pager()->stats().faults < 64, recorded);
    ExpectADiffThatEqualsAFullOne(*machine, "b");
    EXPECT_LT(loaded(*machine), 3_MiB);
    EXPECT_GE(Must(Snapshot::Open(shelf["b-full"])).info().data_bytes, kArea.size);
  }
}

TEST_F(Saved, ARestoreThatIsCutShortLeavesAWorkingSetThatTheNextAddsTo) {
  ASSERT_OK(Start()->Save(shelf["a"], {}));
  Touch(*Must(Restore("a")), {});
  Touch(*Must(Restore("a")), kArea, 1_MiB);
  const auto machine = Must(Restore("a"));
  EXPECT_TRUE(Eventually([&] { return machine->pager()->stats().loaded * kFrameSize >= 1_MiB; }));
}

TEST_F(Saved, TimeThatAGuestIsPausedDoesNotEndItsRecording) {
  ASSERT_OK(Start()->Save(shelf["a"], {}));
  constexpr std::chrono::seconds kTime(1);
  {
    const auto machine = Must(Restore("a", {.record_time = kTime}));
    Touch(*machine, {});
    machine->Pause();
    std::this_thread::sleep_for(kTime + std::chrono::milliseconds(100));
  }
  Touch(*Must(Restore("a")), kArea, 1_MiB);
  EXPECT_GE(snapshot::WorkingSet(*ImageOf(shelf["a"]), {}).SureRuns().size(), 200);
}

TEST_F(Saved, ASaveGoesThroughOnlyWhatHasBeenTouched) {
  for (const std::optional<uint64_t> limit : {std::optional<uint64_t>(), std::optional(64_MiB)}) {
    auto machine = Start({.memory = 8_GiB, .memory_limit = limit});
    for (const bool is_restored : {false, true}) {
      if (is_restored) machine = Must(Restore("a"));
      uint64_t gone_through = 0;
      ASSERT_OK(machine->Save(shelf["a"],
                              {.progress = [&](uint64_t, uint64_t all) { gone_through = all; }}));
      EXPECT_GE(Must(Snapshot::Open(shelf["a"])).info().data_bytes, kArea.size);
      const bool kernel_can_tell = machine->pager() != nullptr || KernelIsAtLeast(6, 7);
      EXPECT_LE(gone_through, kernel_can_tell ? 32_MiB : 8_GiB);
    }
  }
}

TEST_F(Saved, ADiffIsCompleteThoughTheEmbedderClearedDirtyLogging) {
  const auto machine = Start();
  ASSERT_OK(machine->Save(shelf["base"], {}));
  std::vector<SlotChange> changes;
  machine->memory().View().ForEachSlot([&](const Slot& slot) {
    if (slot.flags.log_dirty) changes.emplace_back(ChangeSlotFlags{slot.id, {}});
  });
  ASSERT_OK(machine->memory().Apply(changes));
  for (const std::string name : {"first", "second"}) {
    Touch(*machine, kArea, 1_MiB);
    ExpectADiffThatEqualsAFullOne(*machine, name);
  }
}

TEST_F(Saved, AStopEndsASaveThatIsUnderWay) {
  const auto machine = Start({.memory = 1_GiB});
  const Progress stop = [&](uint64_t, uint64_t) { machine->Stop(); };
  EXPECT_THAT(machine->Save(shelf["a"], {.progress = stop}),
              FailsAs(Code::kFailedPrecondition, "stopped"));
  EXPECT_TRUE(is_empty(shelf["a"].state.parent_path()));
}

TEST_F(Saved, ADefaultMacAddressAndTheCommandLineAreKept) {
  const auto machine = Start({.cmdline = "as booted", .memory = 64_MiB, .networks = {{}}});
  ASSERT_OK(machine->Save(shelf["a"], {}));
  const Snapshot snapshot = Must(Snapshot::Open(shelf["a"]));
  MachineConfig config = snapshot.config();
  EXPECT_TRUE(config.networks.at(0).mac.has_value());
  config.networks = {{}};
  const MachineConfig restored = Must(Machine::Restore(snapshot, config))->config();
  EXPECT_EQ(restored.networks.at(0).mac, machine->config().networks.at(0).mac);
  EXPECT_EQ(restored.cmdline, "as booted");
}

TEST_F(Saved, ARawFileThatIsTruncatedInUseIsNamed) {
  ASSERT_OK(Start()->Save(shelf["a"], {kRaw}));
  const auto machine = Must(Restore("a"));
  Touch(*machine, {});
  resize_file(shelf["a"].memory, kArea.start.value());
  Toucher(machine->memory()).Order(kArea);
  EXPECT_THAT(machine->Wait(),
              AllOf(FailsWith(shelf["a"].memory.native()), FailsWith("truncated")));
}

TEST_F(Saved, TasksThatWaitedForAPageWake) {
  MachineConfig config = SchedulerGuest(1, true);
  config.memory_limit = 16_MiB;
  auto machine = Must(Machine::Create(config));
  const auto count = [&](uint64_t field) { return SchedulerCount(*machine, 0, field); };
  Must(machine->Start());
  EXPECT_TRUE(Eventually([&] {
    machine->Resume();
    Dawdle();
    machine->Pause();
    return count(SCHEDULER_PARKED) == 1;
  }));
  ASSERT_OK(machine->Save(shelf["a"], {}));
  const uint64_t touched = count(SCHEDULER_TOUCHED);
  machine = Must(Restore("a"));
  EXPECT_TRUE(Eventually([&] { return count(SCHEDULER_TOUCHED) > touched + 100; }));
}

TEST_F(Saved, AFailureLeavesTheEarlierOneGoodAndTheNextDiffComplete) {
  const auto machine = Start();
  ASSERT_OK(machine->Save(shelf["base"], {}));
  Touch(*machine, kArea, 2_MiB);
  // As a full disk would.
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit limit = {1_MiB, RLIM_INFINITY};
  MustSucceed(setrlimit(RLIMIT_FSIZE, &limit), "setrlimit");
  EXPECT_THAT(machine->Save(shelf["base"], {kRaw}), FailsWith("File too large"));
  EXPECT_THAT(machine->Save(shelf["diff"], {kRaw, true}), FailsWith("File too large"));
  limit.rlim_cur = RLIM_INFINITY;
  MustSucceed(setrlimit(RLIMIT_FSIZE, &limit), "setrlimit");
  EXPECT_FALSE(exists(shelf["diff"].state));
  Touch(*machine, {GuestAddress(50_MiB), 1_MiB});
  ExpectADiffThatEqualsAFullOne(*machine, "diff");
}

TEST_F(Saved, ADamagedChunkStopsTheMachineWhenItIsRead) {
  ASSERT_OK(Start()->Save(shelf["a"], {}));
  FlipByte(shelf["a"].memory, ImageOf(shelf["a"])
                                  ->files()[0]
                                  .Find(30_MiB / snapshot::kChunkSize)
                                  .value_or(snapshot::Chunk())
                                  .offset);
  const auto machine = Must(Restore("a"));
  Touch(*machine, {kArea.start, 1_MiB});
  Toucher(machine->memory()).Order({GuestAddress(30_MiB), 4_KiB});
  EXPECT_THAT(machine->Wait(), FailsAs(Code::kDataLoss, "0x1e00000"));
}

TEST_F(Saved, AnotherMachineOrHostIsRefusedByName) {
  ASSERT_OK(Start()->Save(shelf["a"], {}));
  const Snapshot original = Must(Snapshot::Open(shelf["a"]));
  MachineConfig config = original.config();
  config.entropy = true;
  EXPECT_THAT(Machine::Restore(original, config), FailsAs(Code::kInvalidArgument, "devices"));
  config.vcpus = 2;
  EXPECT_THAT(Machine::Restore(original, config), FailsAs(Code::kInvalidArgument, "vCPUs"));

  const auto changed = [&](const std::function<void(SavedState&)>& change) {
    RewriteState(shelf["a"], shelf["b"], change);
    return Restore("b");
  };
  EXPECT_THAT(changed([](SavedState& state) { state.architecture = "arm64"; }),
              FailsAs(Code::kFailedPrecondition, "'arm64'"));
  EXPECT_THAT(changed([](SavedState& state) { state.board.vcpus[0].values.clear(); }),
              FailsAs(Code::kDataLoss));
  // Every bit of CPUID leaf 1's ECX.
  EXPECT_THAT(changed([](SavedState& state) {
                state.board.chipset.values[0x301].replace(20, 4, 4, '\xff');
              }),
              FailsAs(Code::kFailedPrecondition, "CPUID"));
}

}  // namespace
}  // namespace kvmcore
