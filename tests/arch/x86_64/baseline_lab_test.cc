#include <absl/strings/str_replace.h>

#include "kvmcore/machine/host.h"
#include "support/shell_guest.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(LinuxBaseline, LongAGuestSeesOnlyWhatEachHostHas) {
  const std::string ours = ProbeHost().cpu_baseline;
  ASSERT_THAT(ours, AllOf(HasSubstr(",popcnt,"), HasSubstr(",movbe,")));
  MachineConfig config = ShellGuest::Config();
  config.cpu_baselines = {ours,
                          absl::StrReplaceAll(ours, {{",movbe,", ","}}) + ",physical_bits=37"};
  EXPECT_THAT(
      ShellGuest(config).Run("grep -e ^flags -e ^address /proc/cpuinfo"),
      AllOf(HasSubstr(" popcnt "), Not(HasSubstr(" movbe ")), HasSubstr("37 bits physical")));
}

}  // namespace
}  // namespace kvmcore
