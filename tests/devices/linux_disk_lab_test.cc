// Debian's kernel on a root disk, and the small devices.
#include <csignal>

#include "kvmcore/machine/machine.h"
#include "support/linux.h"
#include "support/root_disk.h"
#include "support/storage_daemon.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

// Fills /data with noise, syncs it, and prints its sum as the guest reads it back from the disk.
std::string WriteData(int mebibytes) {
  return fmt::format(
      "head -c 1000000 /dev/urandom >/noise; for i in $(seq {}); do echo $i; cat /noise; done | "
      "tee /data | md5sum; sync; echo 3 >/proc/sys/vm/drop_caches; md5sum /data; echo synced",
      mebibytes);
}

void ExpectDataOnHost(const RootDisk& disk, const std::string& console) {
  const std::string sum = disk.Md5Of("/data");
  EXPECT_EQ(sum.size(), 32);
  EXPECT_THAT(console, AllOf(HasSubstr(sum + "  -"), HasSubstr(sum + "  /data")));
}

TEST(LinuxDisk, BootsOverPciAndKeepsSyncedDataThroughSigkill) {
  const RootDisk disk(
      "cat /proc/interrupts /sys/class/misc/hw_random/rng_current; cat /dev/vdb | head -c 5; "
      "head -c 64 /dev/hwrng | wc -c; dd if=/init of=/dev/vdb; "
      "echo warnings: $(" +
      std::string(kShowWarnings) + ").\n" + WriteData(4) + "; sleep 1000");
  const std::string second = disk.files.Write("a,b", "hello");
  // With no command line, the first disk is the root.
  Process vmm({VmmPath(), "run", "--kernel", ImagePath("vmlinux"), "--initrd", ImagePath("initrd"),
               "--cpus", "2", "--disk", disk.path(), "--disk", second + ",ro", "--entropy"});
  vmm.AwaitOutput("synced");
  EXPECT_THAT(Execute(LinuxGuest{}.Command({"--disk", disk.path()})).err, HasSubstr("is in use"));
  kill(vmm.pid(), SIGKILL);
  const Outcome outcome = vmm.Wait();
  EXPECT_THAT(outcome.out,
              AllOf(testing::ContainsRegex("PCI-MSI[^\n]*virtio0-req"), HasSubstr("virtio_rng.0"),
                    HasSubstr("hello64"), HasSubstr("warnings: .")));
  ExpectDataOnHost(disk, outcome.out);
  EXPECT_EQ(ReadFile(second), "hello");
}

void ExpectDataUnderAQuarterLimit(const std::string& cmdline) {
  const RootDisk disk(WriteData(64));
  const Outcome outcome = Execute(LinuxGuest{.cmdline = "root=/dev/vda rw " + cmdline}.Command(
      {"--disk", disk.path(), "--memory-limit", "64M", "--balloon"}));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  ExpectDataOnHost(disk, outcome.out);
}

TEST(LinuxDisk, LongUnderAMemoryLimitOverPci) { ExpectDataUnderAQuarterLimit(""); }
TEST(LinuxDisk, LongUnderAMemoryLimitOverMmio) { ExpectDataUnderAQuarterLimit("pci=off"); }

TEST(LinuxDisk, LongOverMmioThroughSigkillAndADriverReload) {
  const RootDisk disk(
      "cd /sys/bus/virtio/drivers/virtio_blk; echo virtio1 >unbind; echo virtio1 >bind; cd /; "
      "blkdiscard /dev/vdb; cat /proc/interrupts; " +
      WriteData(4) + "; sleep 1000");
  const std::string second = disk.files.Write("second", std::string(1_MiB, 'x'));
  Process vmm(LinuxGuest{.cmdline = "root=/dev/vda rw"}.Command(
      {"--transport", "mmio", "--disk", disk.path(), "--disk", second}));
  vmm.AwaitOutput("synced");
  kill(vmm.pid(), SIGKILL);
  const Outcome outcome = vmm.Wait();
  EXPECT_THAT(outcome.out, testing::ContainsRegex("(IO-APIC +6-edge|GICv3 +65 Edge) +virtio1"));
  ExpectDataOnHost(disk, outcome.out);
  EXPECT_TRUE(ReadFile(second) == std::string(1_MiB, '\0'));
}

TEST(LinuxDisk, LongOverVhostUserWithAQueueForEachVcpu) {
  const RootDisk disk("echo queues: $(ls /sys/block/vda/mq | wc -l); " + WriteData(8));
  const StorageDaemon daemon(disk.path());
  const Outcome outcome = Execute(
      LinuxGuest{.cpus = 2, .cmdline = "root=/dev/vda rw"}.Command({"--disk", daemon.flag()}));
  EXPECT_THAT(outcome.out, HasSubstr("queues: 2")) << outcome.err;
  ExpectDataOnHost(disk, outcome.out);
}

TEST(LinuxBalloon, LongFreedAndRequestedMemoryGoesBackToThePager) {
  const RootDisk disk("memcheck 128; echo freed; read; memcheck 32");
  std::mutex mutex;
  std::string console;
  MachineConfig config = {.kernel = ImagePath("vmlinux"),
                          .initrd = ImagePath("initrd"),
                          .memory = 256_MiB,
                          .memory_limit = 256_MiB,
                          .disks = {{disk.path()}},
                          .balloon = BalloonConfig()};
  config.console.on_output = [&](std::string_view text) {
    const std::scoped_lock lock(mutex);
    console += text;
  };
  const auto machine = Must(Machine::Create(config));
  Must(machine->Start());
  const auto resident = [&] { return machine->pager()->stats().resident_bytes; };
  const auto slowly = [](const auto& condition) {
    const auto sparingly = [&] { return Dawdle(), condition(); };
    return Eventually(sparingly) || Eventually(sparingly) || Eventually(sparingly);
  };
  ASSERT_TRUE(slowly([&] { return resident() > 160_MiB; }));
  EXPECT_TRUE(slowly([&] { return resident() < 110_MiB; })) << FormatSize(resident());
  EXPECT_THAT(machine->SetBalloon(1_GiB), FailsWith("more than the guest's"));
  for (const uint64_t size : {100_MiB, 0_MiB}) {
    ASSERT_OK(machine->SetBalloon(size));
    EXPECT_TRUE(slowly([&] { return Must(machine->balloon()).actual == size; }));
  }
  machine->SendToConsole("\n");
  ASSERT_OK(machine->Wait());
  EXPECT_THAT(console,
              AllOf(HasSubstr("16777216 words, 0 wrong"), HasSubstr("4194304 words, 0 wrong")));
}

TEST(LinuxExample, LongTalksToACustomDevice) {
  const Outcome outcome = Execute(
      {KVMCORE_BINARY_DIR "/bin/custom_device", ImagePath("vmlinux"), ImagePath("initrd"),
       R"(console=ttyS0 panic=-1 quiet -- sh -c "exec 3<>/dev/hvc0; stty -echo <&3; echo hello >&3; head -1 <&3")"});
  EXPECT_THAT(outcome.out, HasSubstr("HELLO"));
}

}  // namespace
}  // namespace kvmcore
