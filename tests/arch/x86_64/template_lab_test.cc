// What Debian's kernel makes of SMT, a CPU template and an advanced clock.
#include "arch/arch.h"
#include "support/shell_guest.h"
#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(LinuxCpu, LongSeesSiblingsAndItsTemplate) {
  MachineConfig config = ShellGuest::Config();
  config.vcpus = 4;
  config.smt = true;
  config.cpu_modifiers = arch::StaticCpuTemplate("T2A").value_or(
      arch::StaticCpuTemplate("T2").value_or(std::vector<CpuModifier>()));
  ShellGuest guest(config);
  constexpr auto kDescribe =
      "cat /sys/devices/system/cpu/cpu2/topology/thread_siblings_list; "
      "grep -m 1 '^model..:' /proc/cpuinfo; grep -c adx /proc/cpuinfo";
  EXPECT_EQ(guest.Run(kDescribe), "2-3\nmodel\t\t: 63\n0");
}

TEST(LinuxCpu, LongARestoreCanAdvanceTheClock) {
  MachineConfig config = ShellGuest::Config();
  config.cmdline = QuietBoot() + "clocksource=kvm-clock";
  ShellGuest guest(config);
  const auto uptime_of = [](ShellGuest& one) { return std::stod(one.Run("cat /proc/uptime")); };
  const double before = uptime_of(guest);
  const SnapshotShelf shelf;
  ASSERT_OK(guest.machine().Save(shelf["saved"]));
  guest.machine().Stop();

  std::this_thread::sleep_for(std::chrono::seconds(20));
  ShellGuest clone(Must(Snapshot::Open(shelf["saved"])), {}, {.advance_clock = true});
  EXPECT_GT(uptime_of(clone), before + 20);
}

}  // namespace
}  // namespace kvmcore
