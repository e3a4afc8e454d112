// What a PC has beside its vCPUs: KVM's interrupt controllers, timer and clock, and the keyboard.
#pragma once

#include "arch/arch.h"
#include "arch/x86_64/cpuid.h"
#include "devices/i8042.h"

namespace kvmcore::x86_64 {

class PcChipset final : public arch::Chipset {
 public:
  // `cpuid` is what the vCPUs have, but for their topology, and `supported` all that they could.
  PcChipset(const Vm& vm, Cpuid cpuid, Cpuid supported, const arch::BoardConfig& config);

  I8042& keyboard() { return keyboard_; }

  absl::Status SendCtrlAltDel() override;
  bool ResetIsWarm(arch::Vcpus vcpus) const override;
  absl::StatusOr<arch::BoardState> Save(const Kvm& kvm, arch::Vcpus vcpus) override;
  absl::Status CheckCpu(const Kvm& kvm, arch::Vcpus vcpus, const arch::BoardState& state) override;
  absl::Status Restore(const Kvm& kvm, arch::Vcpus vcpus, const arch::BoardState& state) override;

 private:
  absl::Status RestoreCpuid(arch::Vcpus vcpus, const arch::StateItems& saved);

  const Vm& vm_;
  GuestMemory& memory_;
  Cpuid cpuid_;
  const Cpuid supported_;
  const bool smt_;
  I8042 keyboard_;
};

}  // namespace kvmcore::x86_64
