// A disk that qemu-storage-daemon serves.
#include <csignal>

#include "support/scribe.h"
#include "support/storage_daemon.h"

namespace kvmcore {
namespace {

struct VhostUserDisk : testing::Test {
  const ScratchDirectory files{kDiskDirectory};
  const std::string contents = Scribble(2048, 1);
  const std::string image = files.Write("image", contents);
  StorageDaemon daemon{image};
};

TEST_F(VhostUserDisk, ReadsWritesAndOutlastsAPause) {
  Scribe guest(Scribe::Booting(daemon.flag()), contents);
  guest.Write(3, 100, 2);
  ASSERT_EQ(guest.vmm.Ctl({"pause"}).status, 0);
  ASSERT_EQ(guest.vmm.Ctl({"resume"}).status, 0);
  guest.Clear(VIRTIO_BLK_T_WRITE_ZEROES, 64, 64);
  guest.Flush();
  EXPECT_TRUE(guest.Agrees());
  EXPECT_TRUE(ReadFile(image) == guest.expected);
}

TEST_F(VhostUserDisk, WhatNeedsTheMemoryToItselfIsRefusedByName) {
  for (const char* flag : {"--memory-limit=32M", "--balloon"}) {
    std::vector<std::string> command = Scribe::Booting(daemon.flag());
    command.emplace_back(flag);
    EXPECT_THAT(Execute(command).err, HasSubstr("vhost-user")) << flag;
  }
  Scribe guest(Scribe::Booting(daemon.flag()), contents);
  EXPECT_THAT(guest.vmm.Ctl({"snapshot", files.path() / "saved"}).err, HasSubstr("vhost-user"));
  EXPECT_TRUE(guest.Agrees());
}

TEST_F(VhostUserDisk, ABackendThatHasGoneIsReported) {
  Scribe guest(Scribe::Booting(daemon.flag()), contents);
  EXPECT_TRUE(guest.Agrees());
  kill(daemon.process.pid(), SIGKILL);
  daemon.process.Wait();
  EXPECT_THAT(Execute(Scribe::Booting(daemon.flag())).err, HasSubstr(daemon.socket));
  guest.vmm.Ctl({"stop"});
  EXPECT_THAT(guest.vmm.process.Wait().err, HasSubstr("has gone"));
}

}  // namespace
}  // namespace kvmcore
