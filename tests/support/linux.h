// Booting the Debian guest with `vmm`.
#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace kvmcore {

// The lab's vCPUs share one core, and one can wait long for it. An emulated arm64 CPU also empties
// its TLB for each step of two defences, and takes tens of seconds to gather entropy from jitter.
inline std::string QuietBoot() {
  return std::string(
             "console=ttyS0 panic=-1 quiet rcupdate.rcu_cpu_stall_timeout=300 "
             "watchdog_thresh=60 ") +
         (kOnArm64 ? "kpti=0 rodata=off initcall_blacklist=jent_mod_init " : "");
}

// Prints the kernel's warnings, but for those which say that the emulator lost its CPU for a while.
inline constexpr auto kShowWarnings =
    "dmesg -r | grep '^<[0-4]' | grep -v -e 'hrtimer: interrupt took' -e 'RT throttling'";

struct LinuxGuest {
  std::vector<std::string> Command(const std::vector<std::string>& flags = {}) const {
    std::vector<std::string> command = {VmmPath(),   "run",
                                        "--kernel",  kernel,
                                        "--initrd",  initrd,
                                        "--memory",  memory,
                                        "--cpus",    std::to_string(cpus),
                                        "--cmdline", QuietBoot() + cmdline};
    if (kOnArm64) command.insert(command.end(), {"--its", "user"});
    command.insert(command.end(), flags.begin(), flags.end());
    return command;
  }

  std::string kernel = ImagePath("vmlinux");
  std::string initrd = ImagePath("initrd");
  int cpus = 1;
  std::string memory = "256M";
  std::string cmdline = {};
};

}  // namespace kvmcore
