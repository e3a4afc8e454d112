// A vCPU's MSRs, and saving and restoring all that KVM holds of it but its CPUID.
#pragma once

#include <optional>

#include "arch/state_items.h"
#include "kvmcore/kvm/kvm.h"
#include "kvmcore/kvm/vcpu.h"

namespace kvmcore::x86_64 {

// Nothing, or false, if KVM refuses.
std::optional<uint64_t> GetMsr(const Vcpu& vcpu, uint32_t index);
bool SetMsr(const Vcpu& vcpu, uint32_t index, uint64_t value);

absl::StatusOr<arch::StateItems> SaveVcpu(const Kvm& kvm, const Vcpu& vcpu);
absl::Status RestoreVcpu(const Kvm& kvm, const Vcpu& vcpu, const arch::StateItems& saved);

}  // namespace kvmcore::x86_64
