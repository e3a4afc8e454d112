// A vCPU's MSRs, and saving and restoring all that KVM holds of it but its CPUID.
#pragma once

#include <optional>

#include "arch/state_items.h"
#include "kvmcore/kvm/kvm.h"
#include "kvmcore/kvm/vcpu.h"

namespace kvmcore::x86_64 {

// Each bit says that the CPU lacks some flaw, or has some defence.
inline constexpr uint32_t kArchCapabilitiesMsr = 0x10a;

// The most that this host can give a guest, of an MSR that lists features.
uint64_t OfferedMsr(const Kvm& kvm, uint32_t index);

// Nothing, or false, if KVM refuses.
std::optional<uint64_t> GetMsr(const Vcpu& vcpu, uint32_t index);
bool SetMsr(const Vcpu& vcpu, uint32_t index, uint64_t value);

absl::StatusOr<arch::StateItems> SaveVcpu(const Kvm& kvm, const Vcpu& vcpu);
// Only what says which CPU it is, beside CPUID.
absl::Status RestoreModel(const Kvm& kvm, const Vcpu& vcpu, const arch::StateItems& saved);
absl::Status RestoreVcpu(const Kvm& kvm, const Vcpu& vcpu, const arch::StateItems& saved);

}  // namespace kvmcore::x86_64
