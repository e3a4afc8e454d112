// A disk of which a snapshot holds some or all.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "base/bits.h"
#include "devices/block/backend.h"
#include "snapshot/disk_files.h"
#include "snapshot/memory_image.h"

namespace kvmcore {

// What the state file says of it.
struct HeldDisk {
  bool stands_alone() const { return base.empty(); }
  uint64_t size_in_blocks() const { return AlignUp(size, kDiskBlockSize); }

  uint32_t number = 0;  // Among all of the machine's disks.
  uint64_t size = 0;
  std::vector<FileStamp> base = {};  // The image that has the rest.
};

// For an untrusted list, of a machine that has so many `disks`.
inline absl::Status CheckHeldDisks(std::span<const HeldDisk> held, size_t disks) {
  size_t least_number = 0;
  for (const HeldDisk& disk : held) {
    const bool has_a_place =
        disk.number >= least_number && disk.number < std::min<size_t>(disks, snapshot::kMaxDisks);
    if (!has_a_place || disk.size > kMaxLayeredDiskSize || !IsAligned(disk.size, kSectorSize)) {
      return DataLoss("its list of disks is damaged");
    }
    least_number = disk.number + 1;
  }
  return absl::OkStatus();
}

// That, with its open files.
struct SavedDisk {
  static absl::StatusOr<SavedDisk> Open(const HeldDisk& record, const std::filesystem::path& state,
                                        const snapshot::Id& id) {
    using snapshot::MemoryImage;
    ASSIGN_OR_RETURN(std::shared_ptr<MemoryImage> image,
                     MemoryImage::Open(snapshot::DiskPath(state, record.number, id),
                                       snapshot::DiskId(record.number, id), {}, "disk file"));
    if (image->size() != record.size_in_blocks()) {
      return DataLoss("{} has another size than its disk", image->files()[0].file().name());
    }
    return SavedDisk{.record = record, .image = std::move(image)};
  }

  HeldDisk record;
  std::shared_ptr<snapshot::MemoryImage> image;
};

}  // namespace kvmcore
