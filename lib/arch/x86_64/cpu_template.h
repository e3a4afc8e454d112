// Applies `CpuModifier`s.
#pragma once

#include <span>

#include "arch/x86_64/cpuid.h"
#include "kvmcore/base/cpu_modifier.h"

namespace kvmcore::x86_64 {

// `supported` is all that this host could give. No feature beyond that is turned on.
absl::StatusOr<Cpuid> ModifyCpuid(Cpuid cpuid, const Cpuid& supported,
                                  std::span<const CpuModifier> modifiers);
absl::Status ModifyMsrs(const Vcpu& vcpu, std::span<const CpuModifier> modifiers);

}  // namespace kvmcore::x86_64
