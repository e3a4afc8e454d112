#include "devices/virtio/pci_transport.h"

#include <linux/virtio_ids.h>

#include <array>

#include "base/status.h"

namespace kvmcore::virtio {
namespace {

using enum Register;

// Where things are in the BAR.
constexpr uint64_t kCommon = 0x0000;
constexpr uint64_t kIsr = 0x0100;
constexpr uint64_t kDeviceConfig = 0x1000;
constexpr uint64_t kNotify = 0x2000;
constexpr uint64_t kMsixTable = 0x3000;

constexpr auto kCommonLayout = std::to_array<RegisterSlot>({
    {0x00, 4, kDeviceFeatureSelect},
    {0x04, 4, kDeviceFeatures},
    {0x08, 4, kDriverFeatureSelect},
    {0x0c, 4, kDriverFeatures},
    {0x10, 2, kConfigVector},
    {0x12, 2, kQueueCount},
    {0x14, 1, kStatus},
    {0x15, 1, kConfigGeneration},
    {0x16, 2, kQueueSelect},
    {0x18, 2, kQueueSize},
    {0x1a, 2, kQueueVector},
    {0x1c, 2, kQueueReady},
    {0x20, 4, kDescriptorsLow},
    {0x24, 4, kDescriptorsHigh},
    {0x28, 4, kAvailableLow},
    {0x2c, 4, kAvailableHigh},
    {0x30, 4, kUsedLow},
    {0x34, 4, kUsedHigh},
});

// The fields of a virtio_pci_cap, and the word that some kinds add.
constexpr size_t kCapabilityBar = 4;
constexpr size_t kCapabilityOffset = 8;
constexpr size_t kCapabilityLength = 12;
constexpr size_t kCapabilityExtra = 16;

size_t AddCapability(pci::ConfigSpace& config, uint8_t kind, uint8_t size, uint32_t offset,
                     uint32_t length) {
  constexpr uint8_t kVendorSpecific = 0x09;
  const size_t at = config.AddCapability(kVendorSpecific, size);
  config.Define(at + 2, 2, size | kind << 8);
  config.Define(at + kCapabilityOffset, 4, offset);
  config.Define(at + kCapabilityLength, 4, length);
  return at;
}

uint32_t ClassOf(uint16_t type) {
  if (type == VIRTIO_ID_NET) return 0x02'00'00;    // Ethernet.
  if (type == VIRTIO_ID_BLOCK) return 0x01'80'00;  // Other storage.
  return 0xff'00'00;                               // No class.
}

pci::ConfigSpace HeaderFor(uint16_t type) {
  constexpr uint16_t kVendor = 0x1af4;
  constexpr uint16_t kFirstDeviceId = 0x1040;
  return {kVendor, static_cast<uint16_t>(kFirstDeviceId + type), ClassOf(type)};
}

}  // namespace

absl::StatusOr<std::unique_ptr<PciTransport>> PciTransport::Create(
    std::unique_ptr<QueueService> service, Wiring& wiring, pci::Place place) {
  // One for each queue, and one for the configuration.
  std::vector<MsiLine> lines(service->identity().queues + 1);
  for (MsiLine& line : lines) {
    ASSIGN_OR_RETURN(line, wiring.NewMsiLine());
  }
  return std::unique_ptr<PciTransport>(
      new PciTransport(std::move(service), wiring, place, std::move(lines)));
}

PciTransport::PciTransport(std::unique_ptr<QueueService> service, Wiring& wiring, pci::Place place,
                           std::vector<MsiLine> lines)
    : wiring_(wiring),
      config_(HeaderFor(service->identity().type)),
      msix_(place.requester_id, std::move(lines)),
      controller_(std::move(service), std::bind_front(&pci::Msix::Signal, &msix_)) {
  config_.Define(pci::kBar0, 4, place.bar.value(), static_cast<uint32_t>(~(pci::kBarSize - 1)));
  AddCapability(config_, 1, 16, kCommon, 0x38);
  AddCapability(config_, 2, 20, kNotify, 4);  // Its multiplier is 0: all queues share the address.
  AddCapability(config_, 3, 16, kIsr, 1);
  AddCapability(config_, 4, 16, kDeviceConfig, 256);
  proxy_capability_ = AddCapability(config_, 5, 20, 0, 0);
  config_.Define(proxy_capability_ + kCapabilityBar, 1, 0, 0xff);
  config_.Define(proxy_capability_ + kCapabilityOffset, 4, 0, UINT32_MAX);
  config_.Define(proxy_capability_ + kCapabilityLength, 4, 0, UINT32_MAX);

  msix_capability_ = config_.AddCapability(pci::Msix::kCapabilityId, 12);
  config_.Define(msix_capability_ + 2, 2, controller_.service().identity().queues,
                 pci::Msix::kEnable | pci::Msix::kFunctionMask);
  config_.Define(msix_capability_ + 4, 4, kMsixTable);
  config_.Define(msix_capability_ + 8, 4, kMsixTable + pci::Msix::kPendingOffset);
}

std::optional<GuestAddress> PciTransport::Decoded() const {
  if (!(config_.Get(pci::kCommand, 2) & pci::kMemorySpace)) return std::nullopt;
  return GuestAddress(config_.Get(pci::kBar0, 4));
}

std::optional<GuestAddress> PciTransport::bar() const {
  const MutexLock lock(mutex_);
  return Decoded();
}

std::optional<PciTransport::Proxy> PciTransport::ProxyAt(size_t offset, size_t size) const {
  const MutexLock lock(mutex_);
  const Proxy proxy = {config_.Get(proxy_capability_ + kCapabilityOffset, 4),
                       config_.Get(proxy_capability_ + kCapabilityLength, 4)};
  if (offset != proxy_capability_ + kCapabilityExtra || proxy.size == 0 || proxy.size > size ||
      proxy.offset + proxy.size > pci::kBarSize ||
      config_.Get(proxy_capability_ + kCapabilityBar, 1) != 0) {
    return std::nullopt;
  }
  return proxy;
}

void PciTransport::ReadConfig(size_t offset, std::span<std::byte> data) {
  if (const std::optional<Proxy> proxy = ProxyAt(offset, data.size())) {
    Read(proxy->offset, data.first(proxy->size));
    return;
  }
  const MutexLock lock(mutex_);
  config_.Read(offset, data);
}

void PciTransport::WriteConfig(size_t offset, std::span<const std::byte> data) {
  if (const std::optional<Proxy> proxy = ProxyAt(offset, data.size())) {
    Write(proxy->offset, data.first(proxy->size));
  } else {
    Configure(offset, data);
  }
}

void PciTransport::Configure(size_t offset, std::span<const std::byte> data) {
  const bool covers_command = offset <= pci::kCommand && pci::kCommand < offset + data.size();
  if (covers_command) {
    const auto command = std::to_integer<uint8_t>(data[pci::kCommand - offset]);
    controller_.service().AllowDma((command & pci::kBusMaster) != 0);
  }
  const MutexLock lock(mutex_);
  config_.Write(offset, data);
  msix_.SetControl(config_.Get(msix_capability_ + 2, 2));
  if (doorbell_bar_ && doorbell_bar_ != Decoded()) {
    wiring_.DetachDoorbell(*doorbell_bar_ + kNotify, doorbell().fd());
    doorbell_bar_.reset();
  }
}

// The first notification attaches the doorbell. Doing so as soon as the BAR is decoded would cost a
// kernel grace period each time that the guest turns decoding off to probe it.
void PciTransport::RingDoorbell() {
  doorbell().Signal();
  const MutexLock lock(mutex_);
  const std::optional<GuestAddress> bar = Decoded();
  if (!doorbell_bar_ && bar && wiring_.AttachDoorbell(*bar + kNotify, doorbell().fd()).ok()) {
    doorbell_bar_ = bar;
  }
}

void PciTransport::Read(uint64_t offset, std::span<std::byte> data) {
  if (offset >= kMsixTable) {
    msix_.Read(offset - kMsixTable, data);
  } else if (offset >= kDeviceConfig) {
    controller_.ReadConfig(offset - kDeviceConfig, data);
  } else if (offset == kIsr) {
    StoreLittleEndian(controller_.interrupt_status().exchange(0), data);
  } else {
    controller_.Read(kCommonLayout, offset - kCommon, data);
  }
}

void PciTransport::Write(uint64_t offset, std::span<const std::byte> data) {
  if (offset >= kMsixTable) {
    msix_.Write(offset - kMsixTable, data);
  } else if (offset >= kNotify) {
    RingDoorbell();
  } else if (offset >= kDeviceConfig) {
    controller_.service().WriteConfig(offset - kDeviceConfig, data);
  } else {
    controller_.Write(kCommonLayout, offset - kCommon, data);
  }
}

PciState PciTransport::Save() const {
  PciState state = {.config = {}, .vectors = msix_.Save()};
  const MutexLock lock(mutex_);
  config_.Read(0, state.config);
  return state;
}

// Only the bits that a guest could write are taken.
absl::Status PciTransport::Restore(const PciState& state) {
  RETURN_IF_ERROR(msix_.Restore(state.vectors));
  Configure(0, state.config);
  return absl::OkStatus();
}

}  // namespace kvmcore::virtio
