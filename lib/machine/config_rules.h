// What a `MachineConfig` may ask for, and what its blanks mean.
#pragma once

#include "kvmcore/kvm/kvm.h"
#include "kvmcore/machine/config.h"

namespace kvmcore {

// Whether its sizes and counts are in range, and go together.
absl::Status CheckLimits(const MachineConfig& config);

// Checks `config` and fills in its command line, transport and sizes. Without a usable `kvm` it
// assumes the usual limits, so that bad input gets the same answer on every host.
absl::StatusOr<MachineConfig> Resolve(MachineConfig config, const absl::StatusOr<Kvm>& kvm);

// Whether the disks of a resolved `config` have an id each, and its network cards too.
absl::Status CheckIds(const MachineConfig& config);

// Whether Linux, given this command line, asks for a warm reset after a panic and only then.
bool WarmResetMeansPanic(std::string_view cmdline);

// Whether a guest that was saved from one resolved configuration would find its devices in another.
absl::Status CheckSameShape(const MachineConfig& saved, const MachineConfig& config);

// Whether this host can run a resolved `config`.
absl::Status CheckHost(const Kvm& kvm, const MachineConfig& config, bool is_linux);

}  // namespace kvmcore
