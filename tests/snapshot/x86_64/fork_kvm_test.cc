// Forks through the library.
#include <sys/mman.h>

#include <fstream>

#include "machine/snapshot_contents.h"
#include "support/busy_guest.h"

namespace kvmcore {
namespace {

using Fork = testing::TestWithParam<Backing>;
INSTANTIATE_TEST_SUITE_P(Backed, Fork, EveryBacking(), NameOfBacking);

TEST_P(Fork, ThreeGenerationsGoTheirOwnWaysAndOutliveTheirParents) {
  BusyGuest guest(GetParam());
  std::unique_ptr<Machine> parent = std::move(guest.machine);
  std::string& data = guest.data;
  for (uint64_t generation = 0; generation < 3; ++generation) {
    const std::unique_ptr<Machine> elder = Must(parent->Fork());
    const std::string elders_data = data;
    // A few pages, most of a window, and zeros over a whole one.
    BusyGuest::Change(*parent, data, generation * 8_MiB + 4_KiB, "changed");
    BusyGuest::Change(*parent, data, generation * 8_MiB + 2_MiB, std::string(1_MiB, 'x'));
    BusyGuest::Change(*parent, data, generation * 8_MiB + 4_MiB, std::string(2_MiB, '\0'));
    MachineConfig host;
    if (generation == 1) host.memory_limit = 16_MiB;
    std::unique_ptr<Machine> child = Must(parent->Fork(host));

    EXPECT_TRUE(BusyGuest::GoesOn(*parent, data));
    std::string parents_data = data;
    BusyGuest::Change(*parent, parents_data, 30_MiB, "the parent's own");
    EXPECT_TRUE(BusyGuest::GoesOn(*elder, elders_data));
    parent = std::move(child);
    EXPECT_TRUE(BusyGuest::GoesOn(*parent, data));
  }
  EXPECT_THAT(parent->Save(guest.shelf["saved"], {.diff = true}), FailsWith("take a full one"));
  ASSERT_OK(parent->Save(guest.shelf["saved"], {.live = true}));
  EXPECT_TRUE(BusyGuest::GoesOn(*BusyGuest::Restore(guest.shelf["saved"]), data));
}

TEST(Forks, AParentsSnapshotsAreWholeAfterwardsAndAChildsPlainDiffToo) {
  BusyGuest guest;
  ASSERT_OK(guest.machine->Save(guest.shelf["before"]));
  guest.Change(3_MiB, "changed");
  const auto child = Must(guest.machine->Fork());
  ASSERT_OK(guest.machine->Save(guest.shelf["diff"], {.diff = true}));
  ASSERT_OK(guest.machine->Save(guest.shelf["full"]));
  ASSERT_OK(child->Save(guest.shelf["plain"], {.diff = true, .plain = true}));
  for (const char* name : {"diff", "full", "plain"}) {
    EXPECT_TRUE(BusyGuest::GoesOn(*BusyGuest::Restore(guest.shelf[name]), guest.data)) << name;
  }
}

// As a balloon's would. The second fork has no log to tell of them.
TEST(Forks, PagesThatWereDroppedAfterTheFirstAreAsInTheParent) {
  const auto parent = Must(Machine::Create({.kernel = GuestPath("pacer"), .memory = 32_MiB}));
  const std::string data = Scribble(4_MiB / 512, 1);
  Must(parent->memory().Write(GuestAddress(8_MiB), std::as_bytes(std::span(data))));
  Must(parent->memory().View().Store<uint64_t>(GuestAddress(16_MiB), 1));  // Too little to share.
  ASSERT_OK(parent->Capture({}));
  std::byte* const ram = parent->memory().View().Find(Gfn(0))->host.data();
  for (const uint64_t offset : {8_MiB, 16_MiB}) madvise(ram + offset, 2_MiB, MADV_DONTNEED);

  const auto child = Must(parent->Fork());
  std::vector<std::byte> childs(12_MiB);
  Must(child->memory().Read(GuestAddress(8_MiB), childs));
  EXPECT_EQ(std::memcmp(childs.data(), ram + 8_MiB, childs.size()), 0);
}

TEST(Forks, TheHundredthIsAsSmallAsTheFirstFew) {
  BusyGuest guest;
  for (uint64_t fork = 0; fork < 100; ++fork) {
    guest.Change(fork * 100_KiB, std::to_string(fork));
    Pacer(guest.machine->memory()).AwaitARound();
    const Snapshot captured = Must(guest.machine->Capture({}));
    EXPECT_LE(SnapshotInternals::ContentsOf(captured).image->files().size(), 5);
    if (fork == 0) continue;
    EXPECT_LE(captured.info().data_bytes, BusyGuest::kBusyBytes + 4_MiB);
  }
  EXPECT_TRUE(BusyGuest::GoesOn(*Must(guest.machine->Fork()), guest.data));
}

TEST(Forks, EachLayerOfAQuietParentIsLessThanHalfOfTheOneBelow) {
  const auto parent = Must(Machine::Create({.kernel = GuestPath("pacer"), .memory = 32_MiB}));
  for (uint64_t fork = 1; fork <= 100; ++fork) {
    Must(parent->memory().View().Store(Pacer::kFirstPage + fork * 100_KiB, fork));
    const Snapshot captured = Must(parent->Capture({}));
    uint64_t above = 0;
    for (const snapshot::MemoryFile& layer :
         SnapshotInternals::ContentsOf(captured).image->files()) {
      const uint64_t size = TotalSize(layer.HeldExtents());
      EXPECT_GT(size, 2 * above) << "in fork " << fork;
      above = size;
    }
  }
}

TEST(Forks, ALongLineOfGenerationsStaysWithinItsLimit) {
  std::unique_ptr<Machine> machine =
      Must(Machine::Create({.kernel = GuestPath("pacer"), .memory = 32_MiB}));
  for (uint64_t generation = 1; generation <= 40; ++generation) {
    Must(machine->memory().View().Store(Pacer::kFirstPage + generation * 64_KiB, generation));
    machine = Must(machine->Fork());
  }
  EXPECT_LE(SnapshotInternals::ContentsOf(Must(machine->Capture({}))).image->files().size(), 32);
  for (uint64_t generation = 1; generation <= 40; ++generation) {
    const GuestAddress place = Pacer::kFirstPage + generation * 64_KiB;
    EXPECT_EQ(Must(machine->memory().View().Load<uint64_t>(place)), generation);
  }
}

uint64_t OwnAnonymousBytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "RssAnon:") continue;
  uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1_KiB;
}

TEST(Footprint, AParentGivesUpThePagesThatItSharesAndAChildCopiesNone) {
  BusyGuest guest;
  const uint64_t before = OwnAnonymousBytes();
  const auto child = Must(guest.machine->Fork());
  for (uint64_t at = 0; at < BusyGuest::kData.size; at += kFrameSize) {
    Must(child->memory().View().Load<uint64_t>(BusyGuest::kData.start + at));
  }
  EXPECT_LT(OwnAnonymousBytes(), before - BusyGuest::kData.size + 8_MiB);
}

}  // namespace
}  // namespace kvmcore
