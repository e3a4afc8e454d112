// A vCPU's state at power-on.
#pragma once

#include <cstddef>
#include <cstdint>

#include <absl/status/statusor.h>

#include "kvmcore/base/cpu_modifier.h"
#include "kvmcore/kvm/vm.h"

namespace kvmcore::arm64 {

// All but the first wait for the guest to start them through PSCI.
absl::StatusOr<std::unique_ptr<Vcpu>> CreateVcpu(Vm& vm, uint32_t id);

absl::Status ModifyRegisters(const Vcpu& vcpu, std::span<const CpuModifier> modifiers);

absl::Status Enter(const Vcpu& vcpu, GuestAddress entry, GuestAddress device_tree);

}  // namespace kvmcore::arm64
