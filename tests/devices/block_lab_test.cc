// The block device on a host whose disk is full or failing.
#include <sys/mount.h>

#include <future>

#include "support/block_driver.h"
#include "support/files.h"
#include "support/process.h"
#include "support/shell_guest.h"
#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

class SmallHostDisk : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(InLab()) << "this test mounts a file system";
    MustSucceed(mount("small", directory.path().c_str(), "tmpfs", 0, "size=64k"), "mount");
    std::filesystem::resize_file(directory.Write("image", ""), 1_MiB);
  }
  void TearDown() override { umount2(directory.path().c_str(), MNT_DETACH); }

  const ScratchDirectory directory;
  const std::string image = directory.path() / "image";
};

TEST_F(SmallHostDisk, RunningOutOfRoomPausesTheGuestAndLosesNothing) {
  const std::string filler = directory.Write("filler", std::string(60_KiB, 'x'));
  std::promise<absl::Status> warning;
  MachineConfig config = ShellGuest::Config();
  config.disks = {{image}};
  config.on_warning = [&](const absl::Status& why) { warning.set_value(why); };
  ShellGuest guest(config);
  guest.Run("true");
  Machine& machine = guest.machine();
  machine.SendToConsole("yes | dd of=/dev/vda bs=32k count=1 iflag=fullblock oflag=direct; s=$?\n");

  const absl::Status why = warning.get_future().get();
  EXPECT_TRUE(absl::IsResourceExhausted(why));
  EXPECT_THAT(why, FailsWith(image));
  EXPECT_EQ(machine.state(), MachineState::kPaused);
  EXPECT_EQ(machine.stats().disks.at("disk0").stalls, 1);
  const SnapshotShelf shelf;
  ASSERT_OK(machine.Save(shelf["stalled"], {MemoryFormat::kRaw}));

  std::filesystem::remove(filler);
  const auto expect_it_written = [&] {
    EXPECT_EQ(guest.Run("echo $s"), "0");
    EXPECT_EQ(std::ranges::count(ReadFile(image), 'y'), 16_KiB);
  };
  machine.Resume();
  expect_it_written();

  // The snapshot has the request too.
  std::filesystem::resize_file(image, 0);
  std::filesystem::resize_file(image, 1_MiB);
  guest.Restore(shelf["stalled"]);
  expect_it_written();
}

// A loop device takes the write into its cache, and finds no room only when it is flushed.
TEST_F(SmallHostDisk, NoFlushIsAcknowledgedOnceDataIsLost) {
  directory.Write("filler", std::string(64_KiB, 'x'));
  std::string loop = Execute({"losetup", "--find", "--show", image}).out;
  ASSERT_THAT(loop, testing::StartsWith("/dev/loop"));
  loop.pop_back();
  {
    BlockDriver disk({loop});
    EXPECT_EQ(disk.Request(VIRTIO_BLK_T_FLUSH, 0), VIRTIO_BLK_S_OK);
    EXPECT_EQ(disk.Write(0, std::string(4_KiB, 'a')), VIRTIO_BLK_S_OK);
    EXPECT_EQ(disk.Request(VIRTIO_BLK_T_FLUSH, 0), VIRTIO_BLK_S_IOERR);
    EXPECT_EQ(disk.Request(VIRTIO_BLK_T_FLUSH, 0), VIRTIO_BLK_S_IOERR);
    EXPECT_EQ(disk.device.stats().errors, 2);

    // It can still be saved, and replaced.
    const ScratchDirectory elsewhere;
    std::shared_ptr<DiskBackend> spare =
        Must(disk.device.image()->Reopen(elsewhere.Write("a", "a")));
    disk.runner().Call([&] {
      EXPECT_OK(disk.device.PrepareToSave());
      disk.device.Replace(spare, elsewhere.path() / "a");
    });
    EXPECT_EQ(disk.Request(VIRTIO_BLK_T_FLUSH, 0), VIRTIO_BLK_S_OK);
  }
  Execute({"losetup", "--detach", loop});
}

}  // namespace
}  // namespace kvmcore
