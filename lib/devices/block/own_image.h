// A disk whose sectors are in the embedder's `BlockStore`. Thread-safe.
#pragma once

#include "devices/block/backend.h"
#include "kvmcore/devices/config.h"

namespace kvmcore {

absl::StatusOr<std::unique_ptr<DiskBackend>> OpenOwnImage(const DiskConfig& config);

}  // namespace kvmcore
