// The flags that add devices. Each kind of device describes its own, in the library.
#pragma once

#include <CLI/CLI.hpp>

#include "kvmcore/machine/config.h"

namespace vmm {

// For `vmm run`, the flag of every kind.
void AddDeviceFlags(CLI::App& app, kvmcore::MachineConfig& config);

// For `vmm restore`, those that name something of the host's, such as a disk's image.
void AddRebindingFlags(CLI::App& app, kvmcore::MachineConfig& config);

}  // namespace vmm
