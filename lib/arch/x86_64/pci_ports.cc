#include "arch/x86_64/pci_ports.h"

#include <algorithm>

#include "base/bits.h"

namespace kvmcore::x86_64 {

std::optional<uint64_t> PciPorts::EcamOffset(uint64_t offset) const {
  constexpr uint64_t kConfigData = 4;
  constexpr uint32_t kEnabledOnBusZero = 0x8000;
  const uint32_t address = config_address_;
  if (offset < kConfigData || address >> 16 != kEnabledOnBusZero) return std::nullopt;
  return (address & 0xff00) << 4 | (address & 0xfc) | (offset - kConfigData);
}

void PciPorts::Read(uint64_t offset, std::span<std::byte> data) {
  if (offset == 0 && data.size() == sizeof(uint32_t)) {
    StoreLittleEndian(config_address_, data);
  } else if (const std::optional<uint64_t> target = EcamOffset(offset)) {
    ecam_.Read(*target, data);
  } else {
    std::ranges::fill(data, std::byte{0xff});
  }
}

void PciPorts::Write(uint64_t offset, std::span<const std::byte> data) {
  constexpr uint64_t kResetControl = 1;
  constexpr uint8_t kResetCpu = 1 << 2;
  if (offset == 0 && data.size() == sizeof(uint32_t)) {
    config_address_ = LoadLittleEndian(data);
  } else if (offset == kResetControl && data.size() == 1) {
    if (LoadLittleEndian(data) & kResetCpu) on_reset_();
  } else if (const std::optional<uint64_t> target = EcamOffset(offset)) {
    ecam_.Write(*target, data);
  }
}

}  // namespace kvmcore::x86_64
