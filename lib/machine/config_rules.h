// What a `MachineConfig` may ask for, and what its blanks mean. Each kind of device has its own
// rules, which these apply.
#pragma once

#include "kvmcore/kvm/kvm.h"
#include "kvmcore/machine/config.h"

namespace kvmcore {

absl::Status CheckMemoryLimit(uint64_t bytes);

// Checks `config` and fills in its blanks. Without a usable `kvm` it assumes the usual limits, so
// that bad input gets the same answer on every host.
absl::StatusOr<MachineConfig> Complete(MachineConfig config, const absl::StatusOr<Kvm>& kvm);

// The same for a restore, which also checks that the saved guest would find its machine unchanged.
absl::StatusOr<MachineConfig> CompleteForRestore(MachineConfig config, const MachineConfig& saved,
                                                 const absl::StatusOr<Kvm>& kvm);

// Whether this host can run a complete `config`.
absl::Status CheckHost(const Kvm& kvm, const MachineConfig& config);
// Whether it can boot stock Linux too.
absl::Status CheckHostForLinux(const MachineConfig& config);

// Whether Linux, given this command line, asks for a warm reset after a panic and only then.
bool WarmResetMeansPanic(std::string_view cmdline);

}  // namespace kvmcore
