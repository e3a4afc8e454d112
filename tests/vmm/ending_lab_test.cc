// How Debian's kernel ends a run. But for one word each, these use the default command line.
#include "support/process.h"
#include "support/shell_guest.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

constexpr auto kCrash = "echo c >/proc/sysrq-trigger";

StopReason EndOf(const std::optional<std::string>& cmdline, const std::string& command) {
  MachineConfig config = ShellGuest::Config();
  config.cmdline = cmdline;
  ShellGuest guest(config);
  guest.Run("true");
  guest.machine().SendToConsole(command + '\n');
  return Must(guest.machine().Wait());
}

TEST(LinuxEnding, ARebootEndsTheRun) {
  EXPECT_EQ(EndOf(std::nullopt, "reboot -f"), StopReason::kReboot);
}

TEST(LinuxEnding, APanicBeforeAnyDriverHasLoadedIsReported) {
  // With no initrd and no disk, it finds no root.
  const Outcome outcome = Execute({VmmPath(), "run", "--kernel", ImagePath("vmlinux")});
  EXPECT_THAT(outcome.out, HasSubstr("Kernel panic"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("panicked"));
}

TEST(LinuxEnding, LongALaterPanicIsReported) {
  EXPECT_EQ(EndOf(std::nullopt, kCrash), StopReason::kPanic);
}

}  // namespace
}  // namespace kvmcore
