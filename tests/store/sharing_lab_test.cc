// How much ten snapshots of one Debian guest share in a store. docs/benchmarks.md quotes it.
#include "kvmcore/store/snapshot_store.h"
#include "support/root_disk.h"
#include "support/shell_guest.h"
#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

constexpr auto kSomeWork =
    "tar -cz /bin/busybox /bin/exchange /bin/memcheck 2>/dev/null >/archive$$$RANDOM; "
    "for i in $(seq 50); do ps >>/log; done; find /sys -name name | sort | md5sum >>/log; sync";

TEST(StoredLinux, LongTenSnapshotsShareChunks) {
  const RootDisk disk("PS1= sh +m");
  const SnapshotShelf shelf;
  MachineConfig config = ShellGuest::Config();
  config.cmdline = QuietBoot() + "root=/dev/vda rw";
  config.disks = {{.path = disk.path(), .overlay = true}};
  ShellGuest guest(config);

  for (const std::string kind : {"full", "diff"}) {
    const std::filesystem::path place = shelf.directory.path() / kind;
    const SnapshotStore store(Must(OpenObjectStore("file://" + place.native())),
                              {.cache_directory = shelf.directory.path() / "cache"});
    uint64_t alone = 0;  // The ten as full snapshots, each in a store of its own.
    uint64_t together = 0;
    for (int i = 0; i < 10; ++i) {
      const std::string name = kind + std::to_string(i);
      guest.Run(kSomeWork);
      ASSERT_OK(guest.machine().Save(shelf[name],
                                     {.diff = kind == "diff" && i != 0, .with_disks = true}));
      const Snapshot saved = Must(Snapshot::Open(shelf[name]));
      together += Must(store.Push(saved, name)).sent_bytes;

      ASSERT_OK(saved.Merge(shelf["merged"], MemoryFormat::kPacked));
      const SnapshotStore own(Must(OpenObjectStore(fmt::format("file://{}-{}", place.native(), i))),
                              {.cache_directory = shelf.directory.path() / "cache"});
      alone += Must(own.Push(Must(Snapshot::Open(shelf["merged"])), name)).sent_bytes;
    }
    fmt::print("Ten {} snapshots: {} apart, {} together\n", kind, FormatSize(alone),
               FormatSize(together));
    EXPECT_LT(together, alone / 2);

    ShellGuest clone(Must(store.Open(kind + "9")), {});
    EXPECT_EQ(clone.Run("md5sum /log"), guest.Run("md5sum /log"));
  }
}

}  // namespace
}  // namespace kvmcore
