// Opens the disks that a snapshot holds, for a machine that is being restored from it.
#pragma once

#include <span>

#include "kvmcore/machine/config.h"
#include "machine/device_set.h"
#include "machine/disks/held_disk.h"

namespace kvmcore {

class RestoredDisks {
 public:
  RestoredDisks() = default;
  RestoredDisks(const RestoredDisks&) = delete;
  RestoredDisks& operator=(const RestoredDisks&) = delete;
  // Removes the overlay files that it has made, unless `Keep` was called.
  ~RestoredDisks();

  // `config` is complete.
  absl::StatusOr<DeviceSet::Opened> Open(std::span<const SavedDisk> disks,
                                         const MachineConfig& config, const Progress& progress);
  void Keep() { new_files_.clear(); }

 private:
  absl::Status CreateKept(const std::filesystem::path& overlay);

  std::vector<std::filesystem::path> new_files_;
};

}  // namespace kvmcore
