// Saves and restores all that KVM holds of a vCPU, but for its part of the GIC.
#pragma once

#include "arch/state_items.h"
#include "kvmcore/kvm/vcpu.h"

namespace kvmcore::arm64 {

absl::StatusOr<arch::StateItems> SaveVcpu(const Vcpu& vcpu);
// Only the ID registers.
absl::Status RestoreModel(const Vcpu& vcpu, const arch::StateItems& saved);
absl::Status RestoreVcpu(const Vcpu& vcpu, const arch::StateItems& saved);

}  // namespace kvmcore::arm64
