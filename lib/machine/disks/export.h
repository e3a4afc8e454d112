// Writes a snapshot's disk out as a raw image.
#pragma once

#include "kvmcore/devices/config.h"
#include "kvmcore/snapshot/files.h"
#include "machine/disks/held_disk.h"

namespace kvmcore {

// As `Snapshot::ExportDisk`.
absl::Status Export(const SavedDisk& saved, const DiskConfig& config,
                    const std::filesystem::path& file, const Progress& progress);

}  // namespace kvmcore
