#include "arch/arm64/cpu.h"

#include "arch/arch.h"
#include "base/ioctl.h"
#include "kvm/uapi.h"

namespace kvmcore::arm64 {
namespace {

// x0 to x30 come first.
constexpr size_t kSp = 31;
constexpr size_t kPc = 32;
constexpr size_t kPstate = 33;

constexpr uint64_t CoreRegister(size_t index) {
  return KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | index * 2;
}

absl::StatusOr<uint64_t> GetRegister(const Vcpu& vcpu, uint64_t id) {
  uint64_t value = 0;
  const kvm_one_reg request = {id, AddressOf(&value).value()};
  RETURN_IF_ERROR(IOCTL(vcpu.fd(), KVM_GET_ONE_REG, &request).status());
  return value;
}

absl::Status SetRegister(const Vcpu& vcpu, uint64_t id, uint64_t value) {
  const kvm_one_reg request = {id, AddressOf(&value).value()};
  return IOCTL(vcpu.fd(), KVM_SET_ONE_REG, &request).status();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Vcpu>> CreateVcpu(Vm& vm, uint32_t id) {
  kvm_vcpu_init init{};
  RETURN_IF_ERROR(IOCTL(vm.fd(), KVM_ARM_PREFERRED_TARGET, &init).status());
  init.features[0] = 1 << KVM_ARM_VCPU_PSCI_0_2 | (id == 0 ? 0 : 1 << KVM_ARM_VCPU_POWER_OFF);
  ASSIGN_OR_RETURN(std::unique_ptr<Vcpu> vcpu, vm.CreateVcpu(id));
  RETURN_IF_ERROR(IOCTL(vcpu->fd(), KVM_ARM_VCPU_INIT, &init).status());
  return vcpu;
}

// KVM has reset it to EL1, with interrupts masked and the MMU off.
absl::Status Enter(const Vcpu& vcpu, GuestAddress entry, GuestAddress device_tree) {
  RETURN_IF_ERROR(SetRegister(vcpu, CoreRegister(kPc), entry.value()));
  return SetRegister(vcpu, CoreRegister(0), device_tree.value());
}

}  // namespace kvmcore::arm64

namespace kvmcore::arch {

using namespace arm64;  // NOLINT(google-build-using-namespace)

void NotePause(Vcpu& /*vcpu*/) {}  // arm64 has no way to say it.

std::string DescribeState(const Vcpu& vcpu) {
  const auto get = [&](size_t index) { return GetRegister(vcpu, CoreRegister(index)); };
  if (!get(kPc).ok()) return "the registers cannot be read";
  std::string text = fmt::format("pc ={:016x} sp0={:016x} pstate={:x}", get(kPc).value_or(0),
                                 get(kSp).value_or(0), get(kPstate).value_or(0));
  for (size_t i = 0; i < kSp; ++i) {
    text += fmt::format("{}x{:<2}={:016x}", i % 4 == 0 ? '\n' : ' ', i, get(i).value_or(0));
  }
  return text;
}

}  // namespace kvmcore::arch
