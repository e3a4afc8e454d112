// Version 1 of the state has a field for each kind of device, where later ones have records.
#pragma once

#include <absl/status/statusor.h>

#include "kvmcore/machine/config.h"
#include "saved_state_generated.h"

namespace kvmcore {

// Returns a configuration that has just the devices in those fields.
absl::StatusOr<MachineConfig> ReadVersion1Devices(const saved::ConfigT& saved);

}  // namespace kvmcore
