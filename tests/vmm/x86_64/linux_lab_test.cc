// Debian's unmodified kernel under `vmm run`.
#include <elf.h>
#include <fcntl.h>

#include <regex>

#include "support/linux.h"
#include "support/process.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

// Checks that the guest sees what it was given, logs no warning and powers off.
void ExpectCleanBoot(const std::string& kernel, int cpus, const std::string& memory,
                     const std::string& top_of_ram) {
  const Outcome outcome = Execute(LinuxGuest{
      .kernel = kernel,
      .cpus = cpus,
      .memory = memory,
      .cmdline =
          std::string("-- sh -c \"dmesg -r | grep '^<5'; ") + kShowWarnings +
          "; cd /sys/devices/system; grep . cpu/online "
          "cpu/cpu0/topology/*_siblings_list clocksource/*/available*; grep RAM /proc/iomem\""}
                                      .Command());
  SCOPED_TRACE(outcome.out);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
  const std::string all_cpus = cpus == 1 ? "0" : fmt::format("0-{}", cpus - 1);
  for (const std::string& fact :
       {"online:" + all_cpus + "\r", "core_siblings_list:" + all_cpus + "\r",
        std::string("thread_siblings_list:0\r"), std::string("clocksource:.*kvm-clock"),
        "-" + top_of_ram + " : System RAM", std::string("reboot: Power down")}) {
    EXPECT_TRUE(std::regex_search(outcome.out, std::regex(fact))) << fact;
  }
  EXPECT_TRUE(outcome.out.find("\n<5>") != std::string::npos);
  EXPECT_THAT(outcome.out, Not(testing::ContainsRegex("<[0-4]>")));
}

TEST(Linux, BzImageSmall) { ExpectCleanBoot(ImagePath("kernel"), 1, "128M", "07ffffff"); }
TEST(Linux, BzImageLarge) { ExpectCleanBoot(ImagePath("kernel"), 2, "5G", "17fffffff"); }
TEST(Linux, PvhSmall) { ExpectCleanBoot(ImagePath("vmlinux"), 2, "128M", "07ffffff"); }
TEST(Linux, PvhLarge) { ExpectCleanBoot(ImagePath("vmlinux"), 1, "5G", "17fffffff"); }

TEST(Linux, ElfWithoutPvh) {
  std::string kernel = ReadFile(ImagePath("vmlinux"));
  const std::string pvh_note("\x12\0\0\0Xen\0", 8);
  kernel.at(kernel.find(pvh_note)) = '\x7f';
  const ScratchDirectory files;
  ExpectCleanBoot(files.Write("vmlinux", kernel), 1, "256M", "0fffffff");
}

void ExpectAReboot(const std::string& cmdline) {
  const Outcome outcome = Execute(LinuxGuest{.cmdline = cmdline + " -- reboot -f"}.Command());
  EXPECT_EQ(outcome.status, 0) << cmdline;
  EXPECT_THAT(outcome.out, HasSubstr("reboot: Restarting system"));
  EXPECT_EQ(outcome.err, "");  // A triple fault, Linux's last resort, would be noted here.
}

TEST(Linux, LongRebootsInEachOfItsWays) {
  for (const std::string way : {"acpi", "bios", "efi", "kbd", "pci", "warm"}) {
    ExpectAReboot("reboot=" + way);
  }
}

TEST(Linux, APanicIsReportedWhateverTheCommandLine) {
  const Outcome outcome =
      Execute(LinuxGuest{.cmdline = R"(panic=0 -- sh -c "echo c >/proc/sysrq-trigger")"}.Command());
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("panicked"));
}

// Debian's cloud kernel reads no MP table, but the lab's own does.
TEST(Linux, WithoutAcpiItFindsItsCpusAndItsDisk) {
  const ScratchDirectory files;
  const std::string lab_image = "../lab-x86_64-6.12/";
  const std::string script =
      "/bin/busybox --install -s /bin; mount -t devtmpfs d /dev; insmod /modules/virtio_blk.ko; "
      "echo cpus $(nproc); head -c 11 /dev/vda; echo; sleep 1; reboot -f";
  const Outcome outcome =
      Execute(LinuxGuest{.kernel = ImagePath(lab_image + "kernel"),
                         .initrd = ImagePath(lab_image + "initrd"),
                         .cpus = 2,
                         .cmdline = "acpi=off rdinit=/bin/busybox -- sh -c \"" + script + '"'}
                  .Command({"--disk", files.Write("disk", "on the disk")}));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("cpus 2"), HasSubstr("on the disk")));
}

TEST(Linux, LongItBootsWithFirectlsCommandLineThoughThatHasNoapic) {
  ExpectAReboot("ro noapic reboot=k panic=1 pci=off nomodules");
}

TEST(Linux, AShellGetsInputThatWasSentBeforeItBooted) {
  const ScratchDirectory files;
  const Fd input(
      open(files.Write("input", "echo $((6 * 7))nd\nexit\n").c_str(), O_RDONLY | O_CLOEXEC));
  const Outcome outcome = Process(LinuxGuest{.cmdline = "unknown"}.Command(), input.get()).Wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("42nd"));
}

TEST(Linux, LongManyVcpus) { ExpectCleanBoot(ImagePath("vmlinux"), 6, "512M", "1fffffff"); }

TEST(Linux, LongTwentyBootsInARow) {
  for (int boot = 0; boot < 20; ++boot) {
    ExpectCleanBoot(ImagePath(boot % 2 == 0 ? "kernel" : "vmlinux"), 1 + boot / 2 % 2, "256M",
                    "0fffffff");
  }
}

}  // namespace
}  // namespace kvmcore
