// All of a machine but its memory, and its encoding.
#pragma once

#include <string>
#include <vector>

#include "arch/registers.h"
#include "devices/virtio/pci_transport.h"
#include "kvmcore/machine/config.h"

namespace kvmcore {

struct DeviceState {
  uint16_t type;
  virtio::State virtio;
  virtio::PciState pci = {};
};

struct SavedState {
  std::string architecture;
  MachineConfig config;  // Only the command line, and what `TakeShape` copies.
  arch::BoardState board;
  UartState console;
  std::vector<DeviceState> devices;
  std::vector<int64_t> disk_times;  // Each image's `modified`.
};

// Copies the sizes and devices, and none of what is the host's to choose.
void TakeShape(const MachineConfig& from, MachineConfig& to);

std::string Encode(const SavedState& state);
// Checks the structure. Each part checks its own values as it is restored.
absl::StatusOr<SavedState> Decode(const std::string& bytes);

}  // namespace kvmcore
