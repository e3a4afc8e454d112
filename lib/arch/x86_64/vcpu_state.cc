#include "arch/x86_64/vcpu_state.h"

#include <asm/kvm_para.h>

#include <array>

#include "arch/ioctl_state.h"
#include "arch/x86_64/cpu_features.h"
#include "kvm/uapi.h"

namespace kvmcore::x86_64 {
namespace {

constexpr uint64_t kMsrItem = uint64_t{1} << 32;  // Plus its index, an MSR's id.

// A kvm_msrs with its one entry.
struct OneMsr {
  kvm_msrs* header() { return reinterpret_cast<kvm_msrs*>(this); }

  uint32_t count = 1;
  uint32_t padding = 0;
  kvm_msr_entry entry{};
};

bool IsHyperVMsr(uint32_t index) { return index >= 0x4000'0000 && index <= 0x4000'ffff; }
bool IsVmxMsr(uint32_t index) { return index >= 0x480 && index <= 0x49f; }

// The memory type range registers (SDM, volume 3A, 12.11.2).
std::vector<uint32_t> MtrrIndices() {
  constexpr uint32_t kDefaultType = 0x2ff;
  constexpr uint32_t kFixed64K = 0x250;
  constexpr uint32_t kFixed16K = 0x258;  // Two of them.
  constexpr uint32_t kFixed4K = 0x268;   // Eight.
  constexpr uint32_t kVariable = 0x200;  // Eight pairs of a base and a mask.
  std::vector<uint32_t> indices = {kDefaultType, kFixed64K, kFixed16K, kFixed16K + 1};
  for (uint32_t i = 0; i < 8; ++i) indices.push_back(kFixed4K + i);
  for (uint32_t i = 0; i < 16; ++i) indices.push_back(kVariable + i);
  return indices;
}

absl::StatusOr<std::vector<uint32_t>> MsrsToSave(const Kvm& kvm) {
  struct {  // A kvm_msr_list.
    uint32_t count = 1023;
    std::array<uint32_t, 1023> indices{};
  } list;
  auto* request = reinterpret_cast<kvm_msr_list*>(&list);
  RETURN_IF_ERROR(IOCTL(kvm.fd(), KVM_GET_MSR_INDEX_LIST, request).status());

  // KVM does not list the MTRRs, and it lists some that our guests do not have.
  std::vector<uint32_t> indices = MtrrIndices();
  for (const uint32_t index : std::span(list.indices).first(list.count)) {
    if (!IsHyperVMsr(index) && !IsVmxMsr(index)) indices.push_back(index);
  }
  return indices;
}

// Some can be read but never written, so one that is right already is left alone.
absl::Status RestoreMsr(const Vcpu& vcpu, const arch::StateItems& saved, uint32_t index) {
  ASSIGN_OR_RETURN(const uint64_t value, saved.Get<uint64_t>(kMsrItem + index));
  if (GetMsr(vcpu, index).value_or(0) == value) return absl::OkStatus();
  if (SetMsr(vcpu, index, value)) return absl::OkStatus();
  return FailedPrecondition("this host cannot give MSR {:#x} its saved value, {:#x}", index, value);
}

// In order of index, which puts the TSC before its deadline. MSR_KVM_ASYNC_PF_EN comes last:
// writing it wakes every task that waited for a page, by the interrupt that MSR_KVM_ASYNC_PF_INT
// names.
absl::Status RestoreMsrs(const Vcpu& vcpu, const arch::StateItems& saved) {
  for (const auto& [id, value] : saved.values) {
    if (id >= kMsrItem && id != kMsrItem + MSR_KVM_ASYNC_PF_EN)
      RETURN_IF_ERROR(RestoreMsr(vcpu, saved, id - kMsrItem));
  }
  if (!saved.values.contains(kMsrItem + MSR_KVM_ASYNC_PF_EN)) return absl::OkStatus();
  return RestoreMsr(vcpu, saved, MSR_KVM_ASYNC_PF_EN);
}

absl::Status RestoreTscRate(const Kvm& kvm, const Vcpu& vcpu, const arch::StateItems& saved) {
  ASSIGN_OR_RETURN(const int saved_khz, saved.Get<int>(KVM_GET_TSC_KHZ));
  ASSIGN_OR_RETURN(const int host_khz, IOCTL(vcpu.fd(), KVM_GET_TSC_KHZ));
  if (saved_khz == host_khz) return absl::OkStatus();
  const bool can_scale = kvm.Capability(KVM_CAP_TSC_CONTROL) != 0;
  RETURN_IF_ERROR(CheckTscRate(saved_khz, host_khz, can_scale));
  if (IOCTL(vcpu.fd(), KVM_SET_TSC_KHZ, uint64_t(saved_khz)).ok()) return absl::OkStatus();
  return FailedPrecondition("this host cannot run the TSC at the saved {} kHz", saved_khz);
}

}  // namespace

uint64_t OfferedMsr(const Kvm& kvm, uint32_t index) {
  OneMsr msr = {.entry = {index, 0, 0}};
  return IOCTL(kvm.fd(), KVM_GET_MSRS, msr.header()).value_or(0) == 1 ? msr.entry.data : 0;
}

std::optional<uint64_t> GetMsr(const Vcpu& vcpu, uint32_t index) {
  OneMsr msr = {.entry = {index, 0, 0}};
  if (IOCTL(vcpu.fd(), KVM_GET_MSRS, msr.header()).value_or(0) != 1) return std::nullopt;
  return msr.entry.data;
}

bool SetMsr(const Vcpu& vcpu, uint32_t index, uint64_t value) {
  OneMsr msr = {.entry = {index, 0, value}};
  return IOCTL(vcpu.fd(), KVM_SET_MSRS, msr.header()).value_or(0) == 1;
}

absl::StatusOr<arch::StateItems> SaveVcpu(const Kvm& kvm, const Vcpu& vcpu) {
  arch::StateItems saved;
  const int fd = vcpu.fd();
  // Reading these two changes the rest: one acts on an INIT, and the other puts a pending
  // exception's payload in CR2 or DR6.
  RETURN_IF_ERROR(SAVE_IOCTL(fd, kvm_mp_state, MP_STATE, saved));
  RETURN_IF_ERROR(SAVE_IOCTL(fd, kvm_vcpu_events, VCPU_EVENTS, saved));
  RETURN_IF_ERROR(SAVE_IOCTL(fd, kvm_regs, REGS, saved));
  RETURN_IF_ERROR(SAVE_IOCTL(fd, kvm_sregs, SREGS, saved));
  RETURN_IF_ERROR(SAVE_IOCTL(fd, kvm_xsave, XSAVE, saved));
  if (kvm.Capability(KVM_CAP_XCRS) != 0) RETURN_IF_ERROR(SAVE_IOCTL(fd, kvm_xcrs, XCRS, saved));
  RETURN_IF_ERROR(SAVE_IOCTL(fd, kvm_debugregs, DEBUGREGS, saved));
  ASSIGN_OR_RETURN(const int rate, IOCTL(fd, KVM_GET_TSC_KHZ));
  saved.Put(KVM_GET_TSC_KHZ, rate);
  // Before the local APIC, so that a deadline which passes meanwhile is in one or the other.
  ASSIGN_OR_RETURN(const std::vector<uint32_t> indices, MsrsToSave(kvm));
  for (const uint32_t index : indices) {
    if (const std::optional<uint64_t> value = GetMsr(vcpu, index))
      saved.Put(kMsrItem + index, *value);
  }
  RETURN_IF_ERROR(SAVE_IOCTL(fd, kvm_lapic_state, LAPIC, saved));
  return saved;
}

absl::Status RestoreModel(const Kvm& kvm, const Vcpu& vcpu, const arch::StateItems& saved) {
  constexpr uint32_t kAmdDecodeConfiguration = 0xc001'1029;
  for (const uint32_t index : {kArchCapabilitiesMsr, kAmdDecodeConfiguration}) {
    if (saved.values.contains(kMsrItem + index)) RETURN_IF_ERROR(RestoreMsr(vcpu, saved, index));
  }
  return RestoreTscRate(kvm, vcpu, saved);
}

// The special registers place the local APIC, whose mode gives the deadline MSR its meaning.
// Setting the general registers clears pending exceptions, so the events come last.
absl::Status RestoreVcpu(const Kvm& kvm, const Vcpu& vcpu, const arch::StateItems& saved) {
  const int fd = vcpu.fd();
  RETURN_IF_ERROR(RestoreTscRate(kvm, vcpu, saved));
  RETURN_IF_ERROR(RESTORE_IOCTL(fd, kvm_regs, REGS, saved));
  RETURN_IF_ERROR(RESTORE_IOCTL(fd, kvm_sregs, SREGS, saved));
  RETURN_IF_ERROR(RESTORE_IOCTL(fd, kvm_mp_state, MP_STATE, saved));
  RETURN_IF_ERROR(RESTORE_IOCTL(fd, kvm_xsave, XSAVE, saved));
  if (saved.values.contains(KVM_GET_XCRS))
    RETURN_IF_ERROR(RESTORE_IOCTL(fd, kvm_xcrs, XCRS, saved));
  RETURN_IF_ERROR(RESTORE_IOCTL(fd, kvm_debugregs, DEBUGREGS, saved));
  RETURN_IF_ERROR(RESTORE_IOCTL(fd, kvm_lapic_state, LAPIC, saved));
  RETURN_IF_ERROR(RestoreMsrs(vcpu, saved));
  return RESTORE_IOCTL(fd, kvm_vcpu_events, VCPU_EVENTS, saved);
}

}  // namespace kvmcore::x86_64
