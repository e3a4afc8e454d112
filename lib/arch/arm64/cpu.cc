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

absl::Status ModifyRegisters(const Vcpu& vcpu, std::span<const CpuModifier> modifiers) {
  for (const CpuModifier& modifier : modifiers) {
    if (modifier.kind != CpuModifier::Kind::kArmRegister)
      return InvalidArgument("only x86-64 has CPUID and MSRs");
    if ((modifier.id & KVM_REG_SIZE_MASK) > KVM_REG_SIZE_U64) {
      return InvalidArgument("register {:#x} has over 64 bits, and cannot be modified",
                             modifier.id);
    }
    const absl::StatusOr<uint64_t> bits = GetRegister(vcpu, modifier.id);
    if (bits.ok() && SetRegister(vcpu, modifier.id, modifier.AppliedTo(*bits)).ok()) continue;
    return FailedPrecondition("this host cannot modify register {:#x} as it was asked to",
                              modifier.id);
  }
  return absl::OkStatus();
}

// KVM has reset it to EL1, with interrupts masked and the MMU off.
absl::Status Enter(const Vcpu& vcpu, GuestAddress entry, GuestAddress device_tree) {
  RETURN_IF_ERROR(SetRegister(vcpu, CoreRegister(kPc), entry.value()));
  return SetRegister(vcpu, CoreRegister(0), device_tree.value());
}

}  // namespace kvmcore::arm64

namespace kvmcore::arch {

using namespace arm64;  // NOLINT(google-build-using-namespace)

// The masks and values are those of Firecracker 1.16's, which makes a Neoverse V1 look like an N1.
absl::StatusOr<std::vector<CpuModifier>> StaticCpuTemplate(std::string_view name) {
  if (name != "V1N1")
    return FailedPrecondition("{} is no template for this host, which has V1N1", name);
  constexpr auto kKind = CpuModifier::Kind::kArmRegister;
  return std::vector<CpuModifier>{
      {kKind, ARM64_SYS_REG(3, 0, 0, 4, 0), 0, 0x000f'000f'0000'0000, 0},       // ID_AA64PFR0_EL1
      {kKind, ARM64_SYS_REG(3, 0, 0, 6, 0), 0, 0xf0ff'0fff'0000'f000, 0x1000},  // ID_AA64ISAR0_EL1
      {kKind, ARM64_SYS_REG(3, 0, 0, 6, 1), 0, 0x00ff'f000'00ff'f00f,
       0x10'0001},                                                          // ID_AA64ISAR1_EL1
      {kKind, ARM64_SYS_REG(3, 0, 0, 7, 2), 0, 0x0000'000f'0000'0000, 0}};  // ID_AA64MMFR2_EL1
}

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
