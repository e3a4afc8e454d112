#include "support/cgroups.h"
#include "support/root_disk.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(GoSdk, LongDrivesADebianGuest) {
  MountCgroups();
  const RootDisk disk("echo cpus $(nproc); while sleep 0.2; do echo tick; done");
  const std::string client = KVMCORE_BINARY_DIR "/bin/sdk_client";
  const Outcome outcome =
      Execute({client, StaticPath(), ImagePath("vmlinux"), ImagePath("initrd"), disk.path()});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out,
            "booted\npaused\nresumed\nballooned\nshut down\nstopped\n"
            "booted, jailed: false\nrestored\nbooted, jailed: true\nrestored\n");
}

}  // namespace
}  // namespace kvmcore
