// What a sandbox boots from, beside its root.
#pragma once

#include "kvmcore/machine/config.h"
#include "sandbox/images/shelf.h"

namespace kvmcore::sandbox {

// The agent's program.
std::string_view AgentProgram();

// Gives it the default kernel if it has none, and an initrd that is its own or that kernel's, with
// the agent added as /init.
absl::Status ChooseBootFiles(const Shelf& shelf, MachineConfig& machine);

// An empty file system, over which each sandbox has an overlay for all that it writes.
absl::StatusOr<std::filesystem::path> MakeScratchDisk(const Shelf& shelf);

}  // namespace kvmcore::sandbox
