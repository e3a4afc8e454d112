// What this host can do. Thread-safe.
#pragma once

#include <cstdint>
#include <string>

#include <absl/status/status.h>

namespace kvmcore {

// Each error says how to cure it.
struct HostReport {
  absl::Status kvm;  // Whether this process can create a VM. The next three are zero if not.
  bool hardware_backed = false;  // If not, stock Linux is too slow to boot.
  uint32_t max_vcpus = 0;
  uint32_t max_slots = 0;
  absl::Status userfaultfd;  // For memory limits, and lazy restores other than of a raw file.
  absl::Status landlock;     // For confining which files a process can open.
  std::string cpu_baseline;  // For `MachineConfig::cpu_baselines`. Empty if there is none.
};

// Finds out by trying, as this user.
HostReport ProbeHost();

}  // namespace kvmcore
