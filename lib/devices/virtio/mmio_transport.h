// Virtio over MMIO (4.2). Thread-safe.
#pragma once

#include <memory>

#include "base/wiring.h"
#include "devices/virtio/controller.h"
#include "devices/virtio/mmio_place.h"
#include "kvmcore/devices/bus.h"

namespace kvmcore::virtio {

class MmioTransport final : public BusDevice {
 public:
  static absl::StatusOr<std::unique_ptr<MmioTransport>> Create(
      std::unique_ptr<QueueService> service, Wiring& wiring, MmioPlace place);

  void Read(uint64_t offset, std::span<std::byte> data) override;
  void Write(uint64_t offset, std::span<const std::byte> data) override;

  Controller& controller() { return controller_; }

 private:
  MmioTransport(std::unique_ptr<QueueService> service, const EdgeLine& line)
      : controller_(std::move(service), [line](uint16_t /*vector*/) { line(); }) {}

  Controller controller_;
};

}  // namespace kvmcore::virtio
