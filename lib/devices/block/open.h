// Chooses and stacks the backends that a `DiskConfig` asks for.
#pragma once

#include "devices/block/backend.h"
#include "kvmcore/devices/config.h"

namespace kvmcore {

inline bool HasImage(const DiskConfig& config) { return !config.path.empty() || config.store; }

// The store, or the file at `config.path` with its backing files. Under an overlay it is read-only.
absl::StatusOr<std::unique_ptr<DiskBackend>> OpenImage(const DiskConfig& config);

// The same, with its overlay if it has one.
absl::StatusOr<std::unique_ptr<DiskBackend>> OpenBackend(const DiskConfig& config);

}  // namespace kvmcore
