// A guest on reserved huge pages, restored where there are some and where there are none.
#include <fstream>

#include "kvmcore/machine/machine.h"
#include "support/memory.h"
#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

void ReserveHugePages(int count) { std::ofstream("/proc/sys/vm/nr_hugepages") << count; }

TEST(HugeSnapshot, RestoresOnHugePagesOrSaysThatItCannot) {
  ASSERT_TRUE(InLab()) << "this test reserves huge pages";
  const SnapshotShelf shelf;
  ReserveHugePages(8);
  {
    const auto machine = Must(Machine::Create(
        {.kernel = GuestPath("counter"), .memory = 16_MiB, .page_size = PageSize::kHuge}));
    Poke(machine->memory(), GuestAddress(9_MiB), 42);
    ASSERT_OK(machine->Save(shelf["a"], {MemoryFormat::kRaw}));
  }
  const Snapshot snapshot = Must(Snapshot::Open(shelf["a"]));
  for (const bool has_pages : {true, false}) {
    if (!has_pages) ReserveHugePages(0);
    absl::Status warning;
    MachineConfig config = snapshot.config();
    config.on_warning = [&](const absl::Status& why) { warning = why; };
    const auto machine = Must(Machine::Restore(snapshot, config));
    EXPECT_EQ(Peek(machine->memory(), GuestAddress(9_MiB)), 42);
    EXPECT_EQ(warning.ok(), has_pages) << warning;
    EXPECT_EQ(machine->config().page_size == PageSize::kHuge, has_pages);
    EXPECT_EQ(ProcessBytes(getpid(), "HugetlbPages") != 0, has_pages);
  }
}

}  // namespace
}  // namespace kvmcore
