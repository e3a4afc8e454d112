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
  // Removes the files that it has made, unless `Keep` was called.
  ~RestoredDisks();

  // `config` is complete.
  absl::StatusOr<DeviceSet::Opened> Open(std::span<const SavedDisk> disks,
                                         const MachineConfig& config, const Progress& progress);
  void Keep() { new_files_.clear(); }

  // The steps of `Open`, which a guest that arrives needs too.
  absl::Status CreateKeptOverlays(const MachineConfig& config);
  static absl::StatusOr<std::unique_ptr<DiskBackend>> OpenOne(const SavedDisk& saved,
                                                              const MachineConfig& config,
                                                              const Progress& progress);
  // A new raw image of zeros.
  absl::Status CreateImage(const std::filesystem::path& path, uint64_t size);

 private:
  absl::StatusOr<Fd> CreateFile(const std::filesystem::path& path, std::string_view role);

  std::vector<std::filesystem::path> new_files_;
};

}  // namespace kvmcore
