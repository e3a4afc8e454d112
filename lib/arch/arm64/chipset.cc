#include "arch/arm64/chipset.h"

#include "arch/arm64/layout.h"
#include "arch/arm64/vcpu_state.h"
#include "arch/arm64/vgic_state.h"
#include "kvm/vcpu_internals.h"

namespace kvmcore::arm64 {
namespace {

// Ids in the saved state.
constexpr uint64_t kClockLead = 0x100;
constexpr uint64_t kUserIts = 0x200;
constexpr uint64_t kCounterRate = 0x300;

using ItsWords = std::array<uint64_t, 6>;

uint64_t CounterRate() {
  uint64_t hertz = 0;  // NOLINT(misc-const-correctness): an output of the assembly.
  asm("mrs %0, cntfrq_el0" : "=r"(hertz));
  return hertz;
}

// KVM cannot scale the counter, so a guest's time would pass at the wrong speed.
absl::Status CheckCounterRate(const arch::StateItems& saved) {
  if (!saved.values.contains(kCounterRate)) return absl::OkStatus();  // Older snapshots lack it.
  ASSIGN_OR_RETURN(const uint64_t hertz, saved.Get<uint64_t>(kCounterRate));
  if (hertz == CounterRate()) return absl::OkStatus();
  return FailedPrecondition("the saved guest's counter runs at {} Hz, and this host's at {} Hz",
                            hertz, CounterRate());
}

}  // namespace

absl::StatusOr<std::unique_ptr<VirtChipset>> VirtChipset::Create(const Vm& vm,
                                                                 const arch::BoardConfig& config) {
  ASSIGN_OR_RETURN(VgicDevice gic, VgicDevice::CreateGic(vm));
  std::unique_ptr<VirtChipset> chipset(new VirtChipset(std::move(gic)));
  if (!config.user_its) {
    ASSIGN_OR_RETURN(chipset->kernel_its_, VgicDevice::CreateIts(vm, kIts));
  } else {
    ASSIGN_OR_RETURN(chipset->bridge_, ItsBridge::Create(vm, chipset->gic_, config));
    ASSIGN_OR_RETURN(chipset->group_,
                     ItsGroup::Create(config.memory, *chipset->bridge_, {&kIts, 1}));
  }
  return chipset;
}

absl::Status VirtChipset::SendCtrlAltDel() {
  return FailedPrecondition("arm64 machines have no keyboard");
}

// Linux asks for a warm reset with PSCI's SYSTEM_RESET2, and for a cold one with SYSTEM_RESET.
bool VirtChipset::ResetIsWarm(arch::Vcpus vcpus) const {
  return std::ranges::any_of(vcpus, [](const std::unique_ptr<Vcpu>& vcpu) {
    const kvm_run& run = VcpuInternals::run(*vcpu);
    return run.exit_reason == KVM_EXIT_SYSTEM_EVENT &&
           (run.system_event.data[0] & KVM_SYSTEM_EVENT_RESET_FLAG_PSCI_RESET2) != 0;
  });
}

// The hidden ITS needs no saving: restoring ours maps every LPI in it again, and KVM then finds the
// pending ones in the guest's tables.
absl::StatusOr<arch::BoardState> VirtChipset::Save(const Kvm& /*kvm*/, arch::Vcpus vcpus) {
  arch::BoardState state;
  for (const std::unique_ptr<Vcpu>& vcpu : vcpus) {
    ASSIGN_OR_RETURN(state.vcpus.emplace_back(), SaveVcpu(*vcpu));
  }
  RETURN_IF_ERROR(SaveGic(gic_, state));
  state.chipset.Put(kCounterRate, CounterRate());
  state.chipset.Put(kClockLead, clock_.lead().load());
  if (kernel_its_) {
    RETURN_IF_ERROR(SaveKernelIts(*kernel_its_, state.chipset));
  } else {
    ASSIGN_OR_RETURN(const ItsState ours, its().Save());
    state.chipset.Put(kUserIts, ItsWords{ours.enabled, ours.cbaser, ours.cwriter, ours.creadr,
                                         ours.baser[0], ours.baser[1]});
  }
  return state;
}

absl::Status VirtChipset::CheckCpu(const Kvm& /*kvm*/, arch::Vcpus vcpus,
                                   const arch::BoardState& state) {
  RETURN_IF_ERROR(CheckCounterRate(state.chipset));
  return RestoreModel(*vcpus[0], state.vcpus[0]);
}

absl::Status VirtChipset::Restore(const Kvm& /*kvm*/, arch::Vcpus vcpus,
                                  const arch::BoardState& state) {
  RETURN_IF_ERROR(CheckCounterRate(state.chipset));
  for (const std::unique_ptr<Vcpu>& vcpu : vcpus)
    RETURN_IF_ERROR(RestoreVcpu(*vcpu, state.vcpus[vcpu->id()]));
  RETURN_IF_ERROR(RestoreGic(gic_, state));
  ASSIGN_OR_RETURN(clock_.lead(), state.chipset.Get<uint32_t>(kClockLead));
  if (kernel_its_) return RestoreKernelIts(*kernel_its_, state.chipset);
  ASSIGN_OR_RETURN(const ItsWords words, state.chipset.Get<ItsWords>(kUserIts));
  return its().Restore({.enabled = words[0] != 0,
                        .cbaser = words[1],
                        .cwriter = words[2],
                        .creadr = words[3],
                        .baser = {words[4], words[5]}});
}

}  // namespace kvmcore::arm64
