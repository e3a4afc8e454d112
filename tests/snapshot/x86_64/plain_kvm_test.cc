// Memory files of Firecracker's kind, used as its clients use them.
#include "base/extent.h"
#include "kvmcore/machine/machine.h"
#include "support/memory.h"
#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

// The guest never runs, so the test's writes are the only ones.
struct PlainFiles : testing::Test {
  static constexpr uint64_t kSize = 16_MiB;
  static constexpr uint64_t kKept = 8_MiB;
  static constexpr uint64_t kZeroed = 9_MiB;
  static constexpr uint64_t kAdded = 10_MiB;

  // Saves "base", and then changes two pages.
  std::unique_ptr<Machine> SaveAndChange(bool track_dirty_pages) const {
    auto machine = Must(Machine::Create({.kernel = GuestPath("counter"), .memory = kSize}));
    Poke(machine->memory(), GuestAddress(kKept), 1);
    Poke(machine->memory(), GuestAddress(kZeroed), 2);
    Must(machine->Save(shelf["base"], {.track_dirty_pages = track_dirty_pages, .plain = true}));
    Poke(machine->memory(), GuestAddress(kZeroed), 0);
    Poke(machine->memory(), GuestAddress(kAdded), 3);
    return machine;
  }

  static std::vector<Extent> DataOf(const std::filesystem::path& path) {
    return DataExtents(Must(InputFile::Open("it", path)).fd(), kFrameSize);
  }

  // As `snapshot-editor edit-memory rebase` does.
  static void Rebase(const std::filesystem::path& base, const std::filesystem::path& diff) {
    const std::string bytes = ReadFile(diff);
    const Fd file(open(base.c_str(), O_WRONLY | O_CLOEXEC));
    for (const auto& [offset, size] : DataOf(diff)) {
      Must(WriteAll(file.get(), "it", offset, std::as_bytes(std::span(&bytes[offset], size))));
    }
  }

  static void ExpectTheChangedGuest(const SnapshotFiles& files) {
    const Snapshot snapshot = Must(Snapshot::Open(files));
    EXPECT_OK(snapshot.Verify());
    for (const bool eager : {false, true}) {
      const auto machine = Must(Machine::Restore(snapshot, snapshot.config(), {.eager = eager}));
      EXPECT_EQ(Peek(machine->memory(), GuestAddress(kKept)), 1);
      EXPECT_EQ(Peek(machine->memory(), GuestAddress(kZeroed)), 0);
      EXPECT_EQ(Peek(machine->memory(), GuestAddress(kAdded)), 3);
    }
  }

  const SnapshotShelf shelf;
  const SaveOptions diff = {.diff = true, .plain = true};
};

TEST_F(PlainFiles, ADiffHasDataForEachWrittenPageAndNoOther) {
  ASSERT_OK(SaveAndChange(true)->Save(shelf["diff"], diff));
  EXPECT_EQ(file_size(shelf["base"].memory), kSize);
  EXPECT_EQ(file_size(shelf["diff"].memory), kSize);
  EXPECT_THAT(DataOf(shelf["diff"].memory),
              ElementsAre(Extent{kZeroed, kFrameSize}, Extent{kAdded, kFrameSize}));
  ExpectTheChangedGuest(shelf["diff"]);
}

TEST_F(PlainFiles, ADiffCanBeMergedByItsExtentsWithOrWithoutTracking) {
  for (const bool tracked : {true, false}) {
    remove(shelf["diff"].memory);
    ASSERT_OK(SaveAndChange(tracked)->Save(shelf["diff"], diff));
    Rebase(shelf["base"].memory, shelf["diff"].memory);
    ExpectTheChangedGuest({shelf["diff"].state, shelf["base"].memory});
  }
}

TEST_F(PlainFiles, ADiffCanBeWrittenOverItsBase) {
  ASSERT_OK(SaveAndChange(true)->Save(shelf["base"], diff));
  ExpectTheChangedGuest(shelf["base"]);
}

TEST_F(PlainFiles, ADiffAloneIsNotTakenForTheWholeMemory) {
  ASSERT_OK(SaveAndChange(true)->Save(shelf["diff"], diff));
  remove(shelf["base"].memory);
  EXPECT_THAT(Snapshot::Open(shelf["diff"]), FailsWith("base/memory"));
}

TEST_F(PlainFiles, ADiffThatReusesAnEarlierOnesNameIsStillADiff) {
  const auto machine = SaveAndChange(true);
  for (const char* name : {"first", "second", "first"}) ASSERT_OK(machine->Save(shelf[name], diff));
  EXPECT_THAT(DataOf(shelf["first"].memory),
              ElementsAre(Extent{kZeroed, kFrameSize}, Extent{kAdded, kFrameSize}));
}

TEST_F(PlainFiles, AChainStaysGoodWhenAClientMergesPartOfIt) {
  const auto machine = SaveAndChange(true);
  Poke(machine->memory(), GuestAddress(kKept + kFrameSize), 4);  // In the same chunk.
  ASSERT_OK(machine->Save(shelf["diff"], diff));
  Rebase(shelf["base"].memory, shelf["diff"].memory);
  ASSERT_OK(machine->Save(shelf["next"], {.diff = true}));
  ExpectTheChangedGuest(shelf["next"]);
}

TEST_F(PlainFiles, AnotherSnapshotsMemoryIsRefused) {
  ASSERT_OK(SaveAndChange(true)->Save(shelf["later"], {.plain = true}));
  EXPECT_THAT(Snapshot::Open({.state = shelf["base"].state, .memory = shelf["later"].memory}),
              FailsAs(Code::kDataLoss, "snapshot"));
}

}  // namespace
}  // namespace kvmcore
