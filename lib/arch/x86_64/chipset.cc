#include "arch/x86_64/chipset.h"

#include "arch/ioctl_state.h"
#include "arch/x86_64/cpu_features.h"
#include "arch/x86_64/kvm_clock.h"
#include "arch/x86_64/layout.h"
#include "arch/x86_64/reset_vector.h"
#include "arch/x86_64/vcpu_state.h"

namespace kvmcore::x86_64 {
namespace {

// Ids in the saved state.
constexpr uint64_t kKeyboard = 0x100;
constexpr uint64_t kIrqChips = 0x200;     // Plus the chip's number.
constexpr uint64_t kCpuidLeaves = 0x300;  // Plus a count.

// Its two registers, and then what the guest has yet to read.
std::string EncodeKeyboard(const I8042State& keyboard) {
  return StringOf(std::array{keyboard.control, keyboard.command}) + keyboard.output;
}

I8042State DecodeKeyboard(const arch::StateItems& saved) {
  const auto item = saved.values.find(kKeyboard);
  if (item == saved.values.end() || item->second.size() < 2) return {};
  const std::string& bytes = item->second;
  return {.control = static_cast<uint8_t>(bytes[0]),
          .command = static_cast<uint8_t>(bytes[1]),
          .output = bytes.substr(2)};
}

}  // namespace

PcChipset::PcChipset(const Vm& vm, Cpuid cpuid, Cpuid supported, const arch::BoardConfig& config)
    : vm_(vm),
      memory_(config.memory),
      cpuid_(std::move(cpuid)),
      supported_(std::move(supported)),
      smt_(config.smt),
      keyboard_(vm.Line(kKeyboardIrq),
                [&supervisor = config.supervisor] { supervisor.Handle(VcpuEvent::kReset); }) {}

bool PcChipset::ResetIsWarm(arch::Vcpus /*vcpus*/) const {
  uint16_t flag = 0;
  return memory_.Read(kResetFlag, WritableBytesOf(flag)).ok() && flag == kWarmReset;
}

absl::Status PcChipset::SendCtrlAltDel() {
  if (keyboard_.PressCtrlAltDel()) return absl::OkStatus();
  return FailedPrecondition("the guest is not reading its keyboard");
}

absl::StatusOr<arch::BoardState> PcChipset::Save(const Kvm& kvm, arch::Vcpus vcpus) {
  arch::BoardState state;
  state.chipset.values[kKeyboard] = EncodeKeyboard(keyboard_.Save());
  for (const std::unique_ptr<Vcpu>& vcpu : vcpus) {
    ASSIGN_OR_RETURN(state.vcpus.emplace_back(), SaveVcpu(kvm, *vcpu));
  }
  for (size_t i = 0; i < cpuid_.size(); ++i) state.chipset.Put(kCpuidLeaves + i, cpuid_[i]);
  for (uint32_t id = 0; id < KVM_NR_IRQCHIPS; ++id) {
    kvm_irqchip chip{};
    chip.chip_id = id;
    RETURN_IF_ERROR(IOCTL(vm_.fd(), KVM_GET_IRQCHIP, &chip).status());
    state.chipset.Put(kIrqChips + id, chip);
  }
  RETURN_IF_ERROR(SAVE_IOCTL(vm_.fd(), kvm_pit_state2, PIT2, state.chipset));
  RETURN_IF_ERROR(SaveClock(vm_, *vcpus[0], state.chipset));
  return state;
}

absl::Status PcChipset::RestoreCpuid(arch::Vcpus vcpus, const arch::StateItems& saved) {
  cpuid_.clear();
  for (size_t i = 0; i < kMaxCpuidLeaves && saved.values.contains(kCpuidLeaves + i); ++i) {
    ASSIGN_OR_RETURN(const auto leaf, saved.Get<kvm_cpuid_entry2>(kCpuidLeaves + i));
    cpuid_.push_back(leaf);
  }
  RETURN_IF_ERROR(CheckFeatures(cpuid_, supported_));
  for (const std::unique_ptr<Vcpu>& vcpu : vcpus)
    RETURN_IF_ERROR(SetCpuid(*vcpu, WithTopology(cpuid_, vcpu->id(), vcpus.size(), smt_)));
  return absl::OkStatus();
}

absl::Status PcChipset::CheckCpu(const Kvm& kvm, arch::Vcpus vcpus, const arch::BoardState& state) {
  RETURN_IF_ERROR(RestoreCpuid(vcpus, state.chipset));
  return RestoreModel(kvm, *vcpus[0], state.vcpus[0]);
}

absl::Status PcChipset::Restore(const Kvm& kvm, arch::Vcpus vcpus, const arch::BoardState& state) {
  const arch::StateItems& saved = state.chipset;
  RETURN_IF_ERROR(RestoreCpuid(vcpus, saved));
  for (const std::unique_ptr<Vcpu>& vcpu : vcpus)
    RETURN_IF_ERROR(RestoreVcpu(kvm, *vcpu, state.vcpus[vcpu->id()]));
  // After the local APICs, to which these deliver what is pending.
  for (uint32_t id = 0; id < KVM_NR_IRQCHIPS; ++id) {
    ASSIGN_OR_RETURN(kvm_irqchip chip, saved.Get<kvm_irqchip>(kIrqChips + id));
    RETURN_IF_ERROR(IOCTL(vm_.fd(), KVM_SET_IRQCHIP, &chip).status());
  }
  keyboard_.Restore(DecodeKeyboard(saved));

  // The first release's machines had no PIT. Nor had they the reset vector that a reboot needs.
  const bool is_from_first_release = !saved.values.contains(KVM_GET_PIT2);
  if (is_from_first_release) {
    RETURN_IF_ERROR(WriteResetVector(memory_));
  } else {
    RETURN_IF_ERROR(RESTORE_IOCTL(vm_.fd(), kvm_pit_state2, PIT2, saved));
  }

  return RestoreClock(vm_, *vcpus[0], saved);
}

}  // namespace kvmcore::x86_64
