// Booting the Debian guest with `vmm`.
#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace kvmcore {

// On the emulated arm64 CPU a vCPU can wait long for its turn. That CPU also empties its TLB for
// each step of two defences, and takes tens of seconds to gather entropy from jitter.
inline std::string QuietBoot() {
  std::string everywhere = "console=ttyS0 panic=-1 quiet ";
  if (!kOnArm64) return everywhere;
  return everywhere +
         "rcupdate.rcu_cpu_stall_timeout=300 watchdog_thresh=60 "
         "kpti=0 rodata=off initcall_blacklist=jent_mod_init ";
}

// Prints the kernel's warnings, but for those that no monitor can prevent: two ways of saying that
// the emulator lost its CPU for a moment, and that an AMD guest cannot set the host's clock speed.
inline constexpr auto kShowWarnings =
    "dmesg -r | grep '^<[0-4]' | grep -v -e 'hrtimer: interrupt took' -e 'Long readout interval' "
    "-e 'amd_pstate: the _CPC'";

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
