// Registers are saved under their KVM_GET_ONE_REG ids.
#include "arch/arm64/vcpu_state.h"

#include <array>

#include "arch/ioctl_state.h"
#include "kvm/uapi.h"

namespace kvmcore::arm64 {
namespace {

size_t SizeOf(uint64_t id) { return size_t{1} << ((id & KVM_REG_SIZE_MASK) >> KVM_REG_SIZE_SHIFT); }

std::string NameOf(uint64_t id) {
  if ((id & KVM_REG_ARM_COPROC_MASK) != KVM_REG_ARM64_SYSREG)
    return fmt::format("register {:#x}", id);
  return fmt::format("system register S{}_{}_C{}_C{}_{}", id >> 14 & 3, id >> 11 & 7, id >> 7 & 15,
                     id >> 3 & 15, id & 7);
}

// Those with op0 3 and CRn 0 identify the CPU, its features and its caches.
bool IsIdRegister(uint64_t id) {
  return (id & KVM_REG_ARM_COPROC_MASK) == KVM_REG_ARM64_SYSREG && (id >> 14 & 3) == 3 &&
         (id >> 7 & 15) == 0;
}

// KVM refuses an ID register that claims more than the host has.
absl::Status RestoreRegister(const Vcpu& vcpu, uint64_t id, const std::string& value) {
  if ((id & KVM_REG_ARCH_MASK) != KVM_REG_ARM64) return absl::OkStatus();
  const kvm_one_reg request = {id, AddressOf(value.data()).value()};
  if (value.size() == SizeOf(id) && IOCTL(vcpu.fd(), KVM_SET_ONE_REG, &request).ok()) {
    return absl::OkStatus();
  }
  return FailedPrecondition("this host lacks {}, or a CPU feature in its saved value", NameOf(id));
}

}  // namespace

absl::StatusOr<arch::StateItems> SaveVcpu(const Vcpu& vcpu) {
  std::vector<uint64_t> list(4096);  // A kvm_reg_list.
  list[0] = list.size() - 1;
  RETURN_IF_ERROR(
      IOCTL(vcpu.fd(), KVM_GET_REG_LIST, reinterpret_cast<kvm_reg_list*>(list.data())).status());
  arch::StateItems saved;
  for (const uint64_t id : std::span(list).subspan(1, list[0])) {
    std::string& value = saved.values[id];
    value.resize(SizeOf(id));
    const kvm_one_reg request = {id, AddressOf(value.data()).value()};
    RETURN_IF_ERROR(IOCTL(vcpu.fd(), KVM_GET_ONE_REG, &request).status());
  }
  RETURN_IF_ERROR(SAVE_IOCTL(vcpu.fd(), kvm_mp_state, MP_STATE, saved));
  RETURN_IF_ERROR(SAVE_IOCTL(vcpu.fd(), kvm_vcpu_events, VCPU_EVENTS, saved));
  return saved;
}

absl::Status RestoreModel(const Vcpu& vcpu, const arch::StateItems& saved) {
  for (const auto& [id, value] : saved.values) {
    if (IsIdRegister(id)) RETURN_IF_ERROR(RestoreRegister(vcpu, id, value));
  }
  return absl::OkStatus();
}

// The virtual counter is among them, and so goes on from where it stood.
absl::Status RestoreVcpu(const Vcpu& vcpu, const arch::StateItems& saved) {
  for (const auto& [id, value] : saved.values) RETURN_IF_ERROR(RestoreRegister(vcpu, id, value));
  RETURN_IF_ERROR(RESTORE_IOCTL(vcpu.fd(), kvm_mp_state, MP_STATE, saved));
  ASSIGN_OR_RETURN(kvm_vcpu_events events, saved.Get<kvm_vcpu_events>(KVM_GET_VCPU_EVENTS));
  // Some kernels take no events for a vCPU that has not run.
  return events.exception.serror_pending ? IOCTL(vcpu.fd(), KVM_SET_VCPU_EVENTS, &events).status()
                                         : absl::OkStatus();
}

}  // namespace kvmcore::arm64
