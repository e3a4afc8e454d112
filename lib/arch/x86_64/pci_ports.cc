#include "arch/x86_64/pci_ports.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/bits.h"

namespace kvmcore::x86_64 {
namespace {

constexpr uint64_t kConfigData = 4;
constexpr uint32_t kEnable = 1U << 31;

// Red Hat's ids for a generic virtual host bridge, and that class. Nothing in it is writable.
constexpr std::array<uint32_t, 64> kHostBridge = {0x0008'1b36, 0, 0x0600'0000};

}  // namespace

void PciPorts::Read(uint64_t offset, std::span<std::byte> data) {
  const uint32_t address = config_address_;
  std::ranges::fill(data, std::byte{0xff});
  if (offset == 0 && data.size() == sizeof(address)) {
    std::ranges::copy(BytesOf(address), data.begin());
  } else if (offset >= kConfigData && (address & ~0xffU) == kEnable) {
    const uint32_t& word = kHostBridge[(address & 0xff) / 4];
    std::ranges::copy(BytesOf(word).subspan(offset - kConfigData, data.size()), data.begin());
  }
}

void PciPorts::Write(uint64_t offset, std::span<const std::byte> data) {
  uint32_t address = 0;
  if (offset != 0 || data.size() != sizeof(address)) return;
  std::memcpy(&address, data.data(), sizeof(address));
  config_address_ = address;
}

}  // namespace kvmcore::x86_64
