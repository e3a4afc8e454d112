// Gets and sets CPUID, and describes in it one socket of cores.
#pragma once

#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>

#include "kvm/uapi.h"
#include "kvmcore/kvm/kvm.h"
#include "kvmcore/kvm/vcpu.h"

namespace kvmcore::x86_64 {

using Cpuid = std::vector<kvm_cpuid_entry2>;

inline constexpr uint32_t kMaxCpuidLeaves = 256;  // KVM_MAX_CPUID_ENTRIES

// All that this host's KVM can give a guest.
absl::StatusOr<Cpuid> SupportedCpuid(const Kvm& kvm);

void HideAsyncPageFaults(Cpuid& cpuid);

// `cpuid` as vCPU number `id` of `count` sees it. The number is also its APIC id. With `smt`, a
// core has two threads.
Cpuid WithTopology(Cpuid cpuid, uint32_t id, uint32_t count, bool smt = false);

absl::Status SetCpuid(Vcpu& vcpu, const Cpuid& cpuid);

uint32_t PhysicalAddressBits(const Cpuid& cpuid);
void LimitPhysicalAddressBits(Cpuid& cpuid, uint32_t most);

}  // namespace kvmcore::x86_64
