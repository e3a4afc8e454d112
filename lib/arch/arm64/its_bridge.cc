#include "arch/arm64/its_bridge.h"

#include <algorithm>

#include "arch/arm64/layout.h"
#include "base/bits.h"
#include "base/ioctl.h"
#include "its/fields.h"
#include "kvm/uapi.h"
#include "kvmcore/its/its.h"

namespace kvmcore::arm64 {
namespace {

constexpr GuestRange kQueue = {kHiddenItsMemory, 64_KiB};
constexpr size_t kQueueLength = kQueue.size / sizeof(Command);
// KVM keeps its mappings to itself, and asks only that tables be in a slot. So one page of zeros
// stands for them all.
constexpr GuestRange kTables = {kQueue.end(), 64_KiB};

}  // namespace

absl::StatusOr<std::unique_ptr<ItsBridge>> ItsBridge::Create(const Vm& vm, const VgicDevice& gic,
                                                             const arch::BoardConfig& config) {
  // A guest's access to RAM does not trap, and so never reaches the registers beneath it. This slot
  // has to be writable, since a write to a read-only one does trap.
  ASSIGN_OR_RETURN(const HostMemory cover,
                   HostMemory::Anonymous(Its::kWindowSize, PageSize::kBase));
  RETURN_IF_ERROR(config.memory.Create(kHiddenIts, cover, {.kvm_only = true}).status());
  ASSIGN_OR_RETURN(const HostMemory memory,
                   HostMemory::Anonymous(kQueue.size + kTables.size, PageSize::kBase));
  RETURN_IF_ERROR(
      config.memory.Create(kQueue.start, memory, {.read_only = true, .kvm_only = true}).status());

  ASSIGN_OR_RETURN(VgicDevice hidden, VgicDevice::CreateIts(vm, kHiddenIts));
  std::unique_ptr<ItsBridge> bridge(new ItsBridge(vm, std::move(hidden), memory, config));
  RETURN_IF_ERROR(bridge->Enable(gic));
  return bridge;
}

ItsBridge::ItsBridge(const Vm& vm, VgicDevice hidden, HostMemory memory,
                     const arch::BoardConfig& config)
    : vm_(vm),
      hidden_(std::move(hidden)),
      memory_(std::move(memory)),
      vcpus_(config.vcpus),
      supervisor_(config.supervisor) {}

absl::Status ItsBridge::Enable(const VgicDevice& gic) {
  const uint64_t tables = kTables.start.value();
  for (const auto& [offset, value] : std::initializer_list<std::pair<uint32_t, uint64_t>>{
           {kGitsCbaser, kValid | kQueue.start.value() | (kQueue.size / 4_KiB - 1)},
           {kGitsBaser0, kValid | tables},
           {kGitsBaser1, kValid | tables},
           {kGitsCtlr, 1}}) {
    RETURN_IF_ERROR(hidden_.Set(KVM_DEV_ARM_VGIC_GRP_ITS_REGS, offset, value));
  }
  for (uint32_t vcpu = 0; vcpu < vcpus_; ++vcpu) {
    // KVM silently refuses to map an LPI whose redistributor has no tables yet, and does not say
    // when the guest supplies them. These registers' reset values are ours to choose.
    constexpr uint64_t kSixteenIdBits = 15;
    constexpr uint32_t kGroup = KVM_DEV_ARM_VGIC_GRP_REDIST_REGS;
    RETURN_IF_ERROR(gic.Set(kGroup, OfVcpu(vcpu, kGicrPropbaser), tables | kSixteenIdBits));
    RETURN_IF_ERROR(gic.Set(kGroup, OfVcpu(vcpu, kGicrPendbaser), tables));
    Queue({kMapc, 0, kValid | vcpu << 16 | vcpu, 0});  // Each vCPU has a collection of its number.
  }
  return RunQueued();
}

// KVM does not tell a merged LPI from a new one. It drops one whose target has LPIs off.
Delivery ItsBridge::Signal(Lpi lpi) {
  kvm_msi msi{};
  msi.address_lo = (kHiddenIts + Its::kDoorbellOffset).value();
  msi.data = EventOf(lpi.intid);
  msi.flags = KVM_MSI_VALID_DEVID;
  msi.devid = DeviceOf(lpi.intid);
  return ioctl(vm_.fd(), KVM_SIGNAL_MSI, &msi) > 0 ? Delivery::kPending : Delivery::kDropped;
}

void ItsBridge::Map(Lpi lpi) {
  if (const uint64_t device = DeviceOf(lpi.intid); !devices_[device]) {
    devices_[device] = true;
    Queue({kMapd | device << 32, kEventBits - 1, kValid | kTables.start.value(), 0});
  }
  // MAPTI does nothing for an event that is mapped. And KVM keeps the old target and configuration
  // of an LPI that was pending when it was discarded.
  for (const Opcode opcode : {kMapti, kMovi, kInv}) Queue(opcode, lpi);
}

void ItsBridge::Queue(Opcode opcode, Lpi lpi) {
  const uint64_t opcode_and_device = opcode | uint64_t{DeviceOf(lpi.intid)} << 32;
  uint64_t event_and_intid = EventOf(lpi.intid);
  if (opcode == kMapti) event_and_intid |= uint64_t{lpi.intid} << 32;
  const uint64_t collection = lpi.target;
  Queue({opcode_and_device, event_and_intid, collection, 0});
}

void ItsBridge::Queue(const Command& command) {
  if (queued_ == kQueueLength - 1) EndBatch();
  std::ranges::copy(BytesOf(command), memory_.data() + next_ * sizeof(command));
  next_ = (next_ + 1) % kQueueLength;
  ++queued_;
}

void ItsBridge::EndBatch() {
  if (!attached_) queued_ = 0;  // The machine is being taken apart.
  if (queued_ == 0) return;
  ++pauses_;
  supervisor_.WhileVcpusWait([this] { return RunQueued(); });
}

absl::Status ItsBridge::RunQueued() {
  queued_ = 0;
  return hidden_.Set(KVM_DEV_ARM_VGIC_GRP_ITS_REGS, kGitsCwriter, next_ * sizeof(Command));
}

}  // namespace kvmcore::arm64
