// PCI configuration mechanism #1 (PCI Local Bus 3.0, 3.2.2.3.2), in front of the enhanced one.
// The reset control register of Intel's chipsets lies among its ports. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "kvmcore/devices/bus.h"

namespace kvmcore::x86_64 {

class PciPorts final : public BusDevice {
 public:
  static constexpr uint64_t kWindowSize = 8;

  PciPorts(BusDevice& ecam, std::function<void()> on_reset)
      : ecam_(ecam), on_reset_(std::move(on_reset)) {}

  void Read(uint64_t offset, std::span<std::byte> data) override;
  void Write(uint64_t offset, std::span<const std::byte> data) override;

 private:
  std::optional<uint64_t> EcamOffset(uint64_t offset) const;

  BusDevice& ecam_;
  const std::function<void()> on_reset_;
  std::atomic<uint32_t> config_address_ = 0;
};

}  // namespace kvmcore::x86_64
