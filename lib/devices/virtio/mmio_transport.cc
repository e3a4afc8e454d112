#include "devices/virtio/mmio_transport.h"

#include <array>

#include "base/bits.h"
#include "base/status.h"

namespace kvmcore::virtio {
namespace {

using enum Register;

constexpr auto kLayout = std::to_array<RegisterSlot>({
    {0x10, 4, kDeviceFeatures},
    {0x14, 4, kDeviceFeatureSelect},
    {0x20, 4, kDriverFeatures},
    {0x24, 4, kDriverFeatureSelect},
    {0x30, 4, kQueueSelect},
    {0x34, 4, kQueueSizeMax},
    {0x38, 4, kQueueSize},
    {0x44, 4, kQueueReady},
    {0x70, 4, kStatus},
    {0x80, 4, kDescriptorsLow},
    {0x84, 4, kDescriptorsHigh},
    {0x90, 4, kAvailableLow},
    {0x94, 4, kAvailableHigh},
    {0xa0, 4, kUsedLow},
    {0xa4, 4, kUsedHigh},
    {0xfc, 4, kConfigGeneration},
});

constexpr uint64_t kMagicValue = 0x00;
constexpr uint64_t kVersion = 0x04;
constexpr uint64_t kDeviceId = 0x08;
constexpr uint64_t kQueueNotify = 0x50;
constexpr uint64_t kInterruptStatus = 0x60;
constexpr uint64_t kInterruptAck = 0x64;
constexpr uint64_t kSharedMemory = 0xb0;  // A length and a base, all ones where there is none.
constexpr uint64_t kSharedMemoryEnd = 0xc0;
constexpr uint64_t kConfig = 0x100;

}  // namespace

absl::StatusOr<std::unique_ptr<MmioTransport>> MmioTransport::Create(
    std::unique_ptr<QueueService> service, Wiring& wiring, MmioPlace place) {
  ASSIGN_OR_RETURN(const EdgeLine line, wiring.NewEdgeLine(place.irq));
  RETURN_IF_ERROR(wiring.AttachDoorbell(place.base + kQueueNotify, service->doorbell().fd()));
  return std::unique_ptr<MmioTransport>(new MmioTransport(std::move(service), line));
}

void MmioTransport::Read(uint64_t offset, std::span<std::byte> data) {
  if (offset >= kConfig) {
    controller_.ReadConfig(offset - kConfig, data);
  } else if (offset == kMagicValue) {
    StoreLittleEndian(0x7472'6976, data);  // "virt"
  } else if (offset == kVersion) {
    StoreLittleEndian(2, data);
  } else if (offset == kDeviceId) {
    StoreLittleEndian(controller_.service().identity().type, data);
  } else if (offset == kInterruptStatus) {
    StoreLittleEndian(controller_.interrupt_status(), data);
  } else if (offset >= kSharedMemory && offset < kSharedMemoryEnd) {
    StoreLittleEndian(UINT64_MAX, data);
  } else {
    controller_.Read(kLayout, offset, data);
  }
}

void MmioTransport::Write(uint64_t offset, std::span<const std::byte> data) {
  if (offset >= kConfig) {
    controller_.service().WriteConfig(offset - kConfig, data);
  } else if (offset == kQueueNotify) {
    controller_.service().doorbell().Signal();
  } else if (offset == kInterruptAck) {
    controller_.interrupt_status() &= ~std::to_integer<uint8_t>(data[0]);
  } else {
    controller_.Write(kLayout, offset, data);
  }
}

}  // namespace kvmcore::virtio
