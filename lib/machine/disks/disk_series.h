// What the snapshots of one machine hold of its disks, one after another. It remembers the latest,
// so that the next can be a diff. For one thread at a time.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "devices/block/block.h"
#include "kvmcore/machine/snapshot.h"
#include "machine/disks/disk_image.h"
#include "machine/disks/held_disk.h"
#include "snapshot/memory_writer.h"

namespace kvmcore {

// A disk during a freeze.
struct FrozenDisk {
  bool has_overlay;
  std::shared_ptr<DiskBackend> backend;
  std::optional<std::vector<Extent>> written;  // As `BlockDevice::written`.
};

// One disk's part of a save.
struct DiskCopy {
  HeldDisk record;
  DiskImage image;
  std::vector<Extent> extents = {};
  snapshot::MemoryPlan plan = {};
};

class DiskSeries {
 public:
  // `disks` has all of the machine's, and the result those that the snapshot is to hold.
  absl::StatusOr<std::vector<DiskCopy>> Plan(std::span<const FrozenDisk> disks,
                                             const SaveOptions& options,
                                             const std::function<absl::Status()>& go_on) const;

  // Says which snapshot the machine has just been saved to or restored from.
  void ContinueFrom(const std::filesystem::path& state, const snapshot::Id& id,
                    std::vector<HeldDisk> held);

 private:
  // Nothing unless a diff can be laid over the latest snapshot's disk.
  std::optional<SavedDisk> OpenParent(uint32_t number, const FrozenDisk& disk,
                                      const SaveOptions& options) const;

  std::filesystem::path state_;
  snapshot::Id id_ = {};
  std::vector<HeldDisk> held_;
};

}  // namespace kvmcore
