// A `MachineConfig` mixes what the guest sees with what the host lends, which suits an embedder.
// A machine is built from the two apart. These functions go from one form to the other.
#pragma once

#include <absl/status/status.h>

#include "devices/device_record.h"
#include "machine/guest_shape.h"
#include "machine/host_bindings.h"
#include "machine/ram/layout.h"

namespace kvmcore {

struct Blueprint {
  GuestShape shape;
  HostBindings host;
  RamLayout layout;  // Follows from the shape.
};

// `config` is complete.
Blueprint BlueprintOf(const MachineConfig& config);

// The same, for the built-in devices alone.
void SplitDevices(const MachineConfig& config, GuestShape& shape, DeviceBindings& bindings);

// `bindings` has an entry for `device`.
DeviceRecord RecordOf(const DeviceShape& device, const DeviceBindings& bindings);

// Gives `config` this shape, and these bindings for its devices. Its other fields stay as they are.
absl::Status ApplyShape(const GuestShape& shape, const DeviceBindings& bindings,
                        MachineConfig& config);

// A store is an object, which no binding can hold. So each of `disks` that has no image gets the
// store of the one that had its place.
void KeepStores(std::span<const DiskConfig> former, std::span<DiskConfig> disks);

}  // namespace kvmcore
