// PCI configuration mechanism #1 (PCI Local Bus 3.0, 3.2.2.3.2), for a bus that holds only a host
// bridge. Linux logs errors on a machine with no PCI at all. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>

#include "kvmcore/devices/bus.h"

namespace kvmcore::x86_64 {

class PciPorts final : public BusDevice {
 public:
  static constexpr uint64_t kWindowSize = 8;

  void Read(uint64_t offset, std::span<std::byte> data) override;
  void Write(uint64_t offset, std::span<const std::byte> data) override;

 private:
  std::atomic<uint32_t> config_address_ = 0;
};

}  // namespace kvmcore::x86_64
