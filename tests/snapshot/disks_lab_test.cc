// Debian's kernel on an ext4 root that goes with its snapshot.
#include <deque>

#include "support/cache.h"
#include "support/disks.h"
#include "support/root_disk.h"
#include "support/shell_guest.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

// The first loop is always in the middle of writing, and of the journal's commits.
constexpr auto kKeepWriting =
    "head -c 200000 /dev/urandom >/noise; mkdir /busy; touch /go; (i=0; while [ -e /go ]; do "
    "i=$((i + 1)); cp /noise /busy/$((i % 20)); rm -f /busy/$(((i + 7) % 20)); sync; echo $i "
    ">/dev/rounds; done) & until [ -s /dev/rounds ]; do sleep 0.1; done";

struct LinuxClones : testing::Test {
  void ExpectThreeSoundClones(const std::string& image) {
    const std::string hash = Execute({"sha256sum", image}).out;
    MachineConfig config = ShellGuest::Config();
    config.vcpus = 2;
    config.cmdline = QuietBoot() + "root=/dev/vda rw";
    config.disks = {{.path = image, .overlay = true}};
    config.cache = cache.options();
    ShellGuest parent(config);
    EXPECT_EQ(parent.Run("ls /sys/block/vda/mq | wc -l"), "2");
    parent.Run(kKeepWriting);
    ASSERT_OK(parent.machine().Save(shelf["busy"]));
    parent.Run("rm /go; wait; echo parent >/parent; rm -r /busy /noise; sync");

    const Snapshot snapshot = Must(Snapshot::Open(shelf["busy"]));
    std::deque<ShellGuest> clones;
    for (int i = 0; i < 3; ++i)
      clones.emplace_back(snapshot, MachineConfig{.cache = cache.options()});
    for (int i = 0; i < 3; ++i) WriteAndCheck(clones[i], fmt::format("clone{}", i));
    EXPECT_EQ(Execute({"sha256sum", image}).out, hash);
  }

  // The guest reads its files back from the disk, and then the host checks the file system.
  void WriteAndCheck(ShellGuest& clone, const std::string& name) const {
    const std::string sum = clone.Run(fmt::format(
        "rm /go; wait; head -c 300000 /dev/urandom | tee /{} | md5sum | cut -c-32", name));
    clone.Run("mount -o remount,ro /; echo 3 >/proc/sys/vm/drop_caches");
    EXPECT_EQ(clone.Run("ls -d /clone* /parent 2>/dev/null"), "/" + name);
    EXPECT_EQ(clone.Run("md5sum /noise /busy/* | cut -c-32 | uniq | wc -l"), "1");

    ASSERT_OK(clone.machine().Save(shelf[name], {.diff = true}));
    const Snapshot saved = Must(Snapshot::Open(shelf[name]));
    const std::string raw = shelf.directory.path() / (name + ".img");
    ASSERT_OK(saved.ExportDisk(saved.config().disks[0], raw));
    const Outcome checked = Execute({"e2fsck", "-fn", raw});
    EXPECT_EQ(checked.status, 0) << checked.out;
    EXPECT_EQ(RootDisk::Md5Of(raw, "/" + name), sum);
  }

  const RootDisk disk{"PS1= sh +m"};
  const SnapshotShelf shelf;
  const ScratchCache cache;
};

TEST_F(LinuxClones, LongOfAGuestThatIsWritingEachHaveASoundRoot) {
  ExpectThreeSoundClones(disk.path());
}

TEST_F(LinuxClones, LongOnAQcow2Base) {
  RunIn(disk.files.path(), "qemu-img convert -c -O qcow2 root.img root.qcow2");
  ExpectThreeSoundClones(disk.files.path() / "root.qcow2");
}

}  // namespace
}  // namespace kvmcore
