// Debian's unmodified kernel, on each kind of ITS.
#include <sys/ioctl.h>

#include <random>

#include "arch/arm64/layout.h"
#include "base/mapping.h"
#include "kvm/uapi.h"
#include "kvmcore/kvm/vm.h"
#include "support/linux.h"
#include "support/process.h"
#include "support/shell_guest.h"
#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore::arm64 {
namespace {

using testing::ContainsRegex;

constexpr auto kSumDisk = "dd if=/dev/vda bs=64k iflag=direct status=none | md5sum";

struct Arm64Linux : testing::TestWithParam<ItsKind> {
  Arm64Linux() {
    std::string noise(2_MiB, '\0');
    std::ranges::generate(noise, std::minstd_rand(1));
    config.disks = {{files.Write("disk", noise)}};
    config.entropy = true;
    config.its = GetParam();
    sum = Execute({"md5sum", config.disks[0].path}).out.substr(0, 32) + "  -";
  }

  void ExpectABootAndARead(uint32_t vcpus) {
    config.vcpus = vcpus;
    ShellGuest guest(config);
    EXPECT_EQ(guest.Run("nproc"), std::to_string(vcpus));
    const MachineStats before = guest.machine().stats();
    EXPECT_EQ(guest.Run(kSumDisk), sum);
    const MachineStats after = guest.machine().stats();
    EXPECT_THAT(guest.Run("grep virtio0-req /proc/interrupts"),
                ContainsRegex(" [1-9][0-9]+ .*ITS"));
    EXPECT_NEAR(std::stod(guest.Run("date +%s")), static_cast<double>(std::time(nullptr)), 30);
    EXPECT_EQ(guest.Run(kShowWarnings), "");

    ASSERT_EQ(after.its.has_value(), GetParam() == ItsKind::kUser);
    if (after.its && before.its) {
      EXPECT_GE(after.its->hits - before.its->hits, 2_MiB / 64_KiB);
      EXPECT_EQ(after.its->drops + after.its->command_errors, 0);
      EXPECT_GT(before.its_pauses, 0);
      EXPECT_EQ(after.its_pauses, before.its_pauses);
    }
    guest.machine().SendToConsole(vcpus == 1 ? "poweroff -f\n" : "reboot -f\n");
    EXPECT_EQ(Must(guest.machine().Wait()),
              vcpus == 1 ? StopReason::kPowerOff : StopReason::kReboot);
  }

  const ScratchDirectory files;
  MachineConfig config = ShellGuest::Config();
  std::string sum;
};

TEST_P(Arm64Linux, ReadsADiskOnOneVcpu) { ExpectABootAndARead(1); }
TEST_P(Arm64Linux, ReadsADiskOnFourVcpus) { ExpectABootAndARead(4); }

// Each reader has one request in flight, so a lost interrupt would stop it for ever.
TEST_P(Arm64Linux, LongLosesNoInterrupt) {
  config.vcpus = 4;
  config.disks[0].queues = 1;  // With one for each CPU, no interrupt of the disk's would move.
  ShellGuest guest(config);
  const auto start = [&](const std::string& name, const std::string& work) {
    guest.Run(fmt::format(
        "touch /{0}; (while [ -e /{0} ]; do {1} || echo failed; done >/{0}.out) & {0}=$!", name,
        work));
  };
  const auto stop = [&](const std::string& name) {
    guest.Run(fmt::format("rm /{0}; wait ${0}", name));
    return guest.Run(fmt::format("sort -u /{}.out", name));
  };
  start("disk", kSumDisk);
  start("noise", "head -c 4096 /dev/hwrng | wc -c");

  // Linux does not let anyone choose the CPU for a disk's interrupt. Hotplug moves that one.
  guest.Run("irq=$(awk '/virtio1-input/ { print $1 + 0 }' /proc/interrupts)");
  EXPECT_EQ(guest.Run("for i in $(seq 200); do echo $((i % 4)) >/proc/irq/$irq/smp_affinity_list; "
                      "usleep 1000; done"),
            "");
  // Enough more to take the bridge's queue round.
  EXPECT_EQ(
      guest.Run("for i in $(seq 600); do echo $((i % 4)) >/proc/irq/$irq/smp_affinity_list; done"),
      "");
  EXPECT_THAT(guest.Run("grep virtio1-input /proc/interrupts"),
              ContainsRegex(":( +[1-9][0-9]*){4} "));
  guest.Run(
      fmt::format("for cpu in /sys/devices/system/cpu/cpu?; do echo 0 >$cpu/online; {}; echo 1 "
                  ">$cpu/online; done >/moved",
                  kSumDisk));
  EXPECT_EQ(guest.Run("sort -u /moved; nproc"), sum + "\n4");
  EXPECT_THAT(guest.Run("grep virtio0-req /proc/interrupts"),
              ContainsRegex(":( +[1-9][0-9]*){2} "));
  EXPECT_EQ(stop("disk"), sum);

  for (int reload = 0; reload < 3; ++reload) {
    EXPECT_EQ(guest.Run("rmmod virtio_blk && insmod /modules/virtio_blk.ko && echo ok"), "ok");
    EXPECT_EQ(guest.Run(kSumDisk), sum);
  }
  EXPECT_EQ(stop("noise"), "4096");
  EXPECT_EQ(guest.Run(kShowWarnings), "");
  if (const std::optional<ItsStats> its = guest.machine().stats().its) {
    EXPECT_GE(its->invalidations, 200);
    EXPECT_EQ(its->drops + its->command_errors, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Its, Arm64Linux, testing::Values(ItsKind::kKernel, ItsKind::kUser),
                         [](const auto& test) {
                           return test.param == ItsKind::kUser ? "User" : "Kernel";
                         });

TEST(Arm64Bridge, LongTheGuestCannotReachTheHiddenIts) {
  MachineConfig config = ShellGuest::Config();
  config.its = ItsKind::kUser;
  config.entropy = true;
  ShellGuest guest(config);
  const auto devmem = [&](GuestAddress address, const std::string& value = "") {
    return guest.Run(fmt::format("devmem {} 32 {}", address.value(), value));
  };
  constexpr uint64_t kPidr2 = 0xffe8;
  EXPECT_EQ(devmem(kIts + kPidr2), "0x0000003B");
  EXPECT_EQ(devmem(kHiddenIts + kPidr2), "0x00000000");
  devmem(kHiddenIts, "0");  // Would turn it off.
  devmem(kHiddenItsMemory, "0");
  EXPECT_EQ(devmem(kHiddenItsMemory), "0x00000009");  // Its first command, MAPC.
  EXPECT_EQ(guest.Run("head -c 4096 /dev/hwrng | wc -c"), "4096");
}

TEST(Arm64Vmm, LongBootsACompressedKernelWithManyVcpusAndHighMemory) {
  const ScratchDirectory files;
  const Outcome outcome = Execute(LinuxGuest{
      .kernel = files.Write("Image.gz", Execute({"gzip", "-1", "-c", ImagePath("kernel")}).out),
      .cpus = 17,
      .memory = "5G",
      .cmdline = "-- cat /sys/devices/system/cpu/online /proc/iomem"}
                                      .Command());
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("0-16\r"), HasSubstr("-1bfffffff : System RAM")));
}

TEST(Arm64Snapshot, AHostWithAnotherCounterRateIsRefused) {
  constexpr uint64_t kCounterRateId = 0x300;
  const SnapshotShelf shelf;
  ASSERT_OK(Must(Machine::Create(ShellGuest::Config()))->Save(shelf["here"]));
  RewriteState(shelf["here"], shelf["elsewhere"], [](SavedState& state) {
    state.board.chipset.Put(kCounterRateId, uint64_t{25'000'000});
  });
  const auto restore = [&](const std::string& name) {
    const Snapshot snapshot = Must(Snapshot::Open(shelf[name]));
    return Machine::Restore(snapshot, snapshot.config());
  };
  EXPECT_OK(restore("here"));
  EXPECT_THAT(restore("elsewhere"), FailsWith("25000000 Hz"));
}

TEST(Arm64Vm, SplitsHugePagesEagerly) {
  GuestMemory memory;
  const auto vm = Must(Vm::Create(Must(Kvm::Open()), memory));
  EXPECT_EQ(ioctl(vm->fd(), KVM_CHECK_EXTENSION, KVM_CAP_ARM_EAGER_SPLIT_CHUNK_SIZE),
            HugePageSize());
}

}  // namespace
}  // namespace kvmcore::arm64
