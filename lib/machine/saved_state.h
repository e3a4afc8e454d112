// All of a machine but its memory, and its encoding as saved_state.fbs gives it.
#pragma once

#include <string>
#include <vector>

#include "arch/state_items.h"
#include "devices/virtio/pci_transport.h"
#include "machine/disks/held_disk.h"
#include "machine/host_bindings.h"

namespace kvmcore {

struct DeviceState {
  uint16_t type;
  virtio::State virtio;
  virtio::PciState pci = {};
};

struct SavedState {
  std::string architecture;
  GuestShape shape;
  // What the devices had at the save. `Snapshot::config` offers it to the caller as a default.
  DeviceBindings former_bindings;
  arch::BoardState board;
  UartState console;
  std::vector<DeviceState> devices;       // Those of the shape, and then an embedder's.
  std::vector<HeldDisk> held_disks = {};  // In order of number.
};

std::string Encode(const SavedState& state);
// Checks the structure. Each part checks its own values as it is restored.
absl::StatusOr<SavedState> Decode(const std::string& bytes);

}  // namespace kvmcore
