// A register is saved under its KVM_DEV_ARM_VGIC_GRP_* and its offset, with the vCPU that it
// belongs to. The levels of lines are not saved: the UART and the timers drive theirs again.
#include "arch/arm64/vgic_state.h"

#include <array>

#include "arch/arm64/layout.h"
#include "kvm/uapi.h"

namespace kvmcore::arm64 {
namespace {

constexpr uint32_t kDistributorGroup = KVM_DEV_ARM_VGIC_GRP_DIST_REGS;
constexpr uint32_t kRedistributorGroup = KVM_DEV_ARM_VGIC_GRP_REDIST_REGS;
constexpr uint32_t kCpuGroup = KVM_DEV_ARM_VGIC_GRP_CPU_SYSREGS;
constexpr uint32_t kItsGroup = KVM_DEV_ARM_VGIC_GRP_ITS_REGS;

constexpr uint32_t kSgiFrame = 0x10000;  // Of a redistributor, laid out as the distributor is.
constexpr uint32_t kIcenabler = 0x180;

struct Register {
  uint32_t group;
  uint32_t offset;
  bool optional = false;

  uint64_t id() const { return uint64_t{group} << 32 | offset; }
};

// The registers with a field for each of the interrupts from `first` to `end`.
void AddPerInterrupt(std::vector<Register>& list, Register base, uint32_t first, uint32_t end) {
  // IGROUPR, ICFGR, ISENABLER, ISPENDR, ISACTIVER and IPRIORITYR, with the bits in a field.
  for (const auto& [offset, bits] :
       {std::pair(0x80U, 1U), {0xc00, 2}, {0x100, 1}, {0x200, 1}, {0x300, 1}, {0x400, 8}}) {
    for (uint32_t at = first * bits / 8; at < end * bits / 8; at += 4)
      list.push_back({base.group, base.offset + offset + at});
  }
}

// These three are in the order of restoring.
std::vector<Register> DistributorRegisters() {
  std::vector<Register> list = {{kDistributorGroup, 0x8},
                                {kDistributorGroup, 0x0},
                                {kDistributorGroup, 0x10}};  // IIDR, CTLR, STATUSR
  for (uint32_t at = 8 * kFirstSpi; at < 8 * (kFirstSpi + kSpiCount); at += 4)
    list.push_back({kDistributorGroup, 0x6000 + at});  // IROUTER
  AddPerInterrupt(list, {kDistributorGroup, 0}, kFirstSpi, kFirstSpi + kSpiCount);
  return list;
}

std::vector<Register> VcpuRegisters() {
  std::vector<Register> list;
  // CTLR enables LPIs, and so follows their tables. STATUSR is last.
  for (const uint32_t offset :
       {kGicrPropbaser, kGicrPropbaser + 4, kGicrPendbaser, kGicrPendbaser + 4, 0x0U, 0x10U}) {
    list.push_back({kRedistributorGroup, offset});
  }
  AddPerInterrupt(list, {kRedistributorGroup, kSgiFrame}, 0, kFirstSpi);
  const auto icc = [](uint32_t crn, uint32_t crm, uint32_t op2) {
    return 3 << 14 | crn << 7 | crm << 3 | op2;
  };
  // ICC_SRE, CTLR, IGRPEN0, IGRPEN1, PMR, BPR0 and BPR1.
  for (const uint32_t id : {icc(12, 12, 5), icc(12, 12, 4), icc(12, 12, 6), icc(12, 12, 7),
                            icc(4, 6, 0), icc(12, 8, 3), icc(12, 12, 3)}) {
    list.push_back({kCpuGroup, id});
  }
  // ICC_AP0R<n> and AP1R<n>, of which the host's bits of priority decide the number.
  for (uint32_t n = 0; n < 4; ++n)
    list.insert(list.end(),
                {{kCpuGroup, icc(12, 8, 4 + n), n != 0}, {kCpuGroup, icc(12, 9, n), n != 0}});
  return list;
}

// But for CTLR. The second is IIDR, and the third CREADR.
constexpr auto kItsRegisters = std::to_array<Register>({{kItsGroup, kGitsCbaser},
                                                        {kItsGroup, 0x4},
                                                        {kItsGroup, 0x90},
                                                        {kItsGroup, kGitsCwriter},
                                                        {kItsGroup, kGitsBaser0},
                                                        {kItsGroup, kGitsBaser1}});
constexpr std::array kItsControl = {Register{kItsGroup, kGitsCtlr}};

absl::Status Save(const VgicDevice& device, std::span<const Register> list, uint32_t vcpu,
                  arch::StateItems& saved) {
  for (const Register& each : list) {
    const absl::StatusOr<uint64_t> value = device.Get(each.group, OfVcpu(vcpu, each.offset));
    if (value.ok()) saved.Put(each.id(), *value);
    if (!value.ok() && !each.optional) return value.status();
  }
  return absl::OkStatus();
}

absl::Status Restore(const VgicDevice& device, std::span<const Register> list, uint32_t vcpu,
                     const arch::StateItems& saved) {
  for (const Register& each : list) {
    if (each.optional && !saved.values.contains(each.id())) continue;
    ASSIGN_OR_RETURN(const uint64_t value, saved.Get<uint64_t>(each.id()));
    RETURN_IF_ERROR(device.Set(each.group, OfVcpu(vcpu, each.offset), value));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SaveGic(const VgicDevice& gic, arch::BoardState& state) {
  RETURN_IF_ERROR(gic.Set(KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_SAVE_PENDING_TABLES));
  for (uint32_t vcpu = 0; vcpu < state.vcpus.size(); ++vcpu)
    RETURN_IF_ERROR(Save(gic, VcpuRegisters(), vcpu, state.vcpus[vcpu]));
  return Save(gic, DistributorRegisters(), 0, state.chipset);
}

absl::Status RestoreGic(const VgicDevice& gic, const arch::BoardState& state) {
  RETURN_IF_ERROR(Restore(gic, DistributorRegisters(), 0, state.chipset));
  for (uint32_t vcpu = 0; vcpu < state.vcpus.size(); ++vcpu) {
    // SGIs begin as enabled.
    RETURN_IF_ERROR(gic.Set(kRedistributorGroup, OfVcpu(vcpu, kSgiFrame + kIcenabler), UINT32_MAX));
    RETURN_IF_ERROR(Restore(gic, VcpuRegisters(), vcpu, state.vcpus[vcpu]));
  }
  return absl::OkStatus();
}

absl::Status SaveKernelIts(const VgicDevice& its, arch::StateItems& saved) {
  RETURN_IF_ERROR(its.Set(KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_ITS_SAVE_TABLES));
  RETURN_IF_ERROR(Save(its, kItsRegisters, 0, saved));
  return Save(its, kItsControl, 0, saved);
}

absl::Status RestoreKernelIts(const VgicDevice& its, const arch::StateItems& saved) {
  RETURN_IF_ERROR(Restore(its, kItsRegisters, 0, saved));
  RETURN_IF_ERROR(its.Set(KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_ITS_RESTORE_TABLES));
  return Restore(its, kItsControl, 0, saved);
}

}  // namespace kvmcore::arm64
