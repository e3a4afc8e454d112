// One disk's part of a save or a fork.
#pragma once

#include <functional>

#include "machine/disks/disk_image.h"
#include "machine/disks/held_disk.h"
#include "snapshot/memory_writer.h"

namespace kvmcore {

// A machine's disk, as a copy of it begins.
struct DiskInUse {
  uint32_t number;
  bool has_overlay;
  std::shared_ptr<DiskBackend> backend;
  std::shared_ptr<WriteLog> log;  // It has just been started.
};

struct DiskCopy {
  // One of the next three must follow. `go_on` is as for `DiskImage`.
  static absl::StatusOr<DiskCopy> Of(const DiskInUse& disk,
                                     const std::function<absl::Status()>& go_on);

  void PlanAllOfIt();
  // All of it, if it has no base.
  absl::Status PlanWhatIsOverTheBase(const DiskBackend& disk);
  void PlanChangesSince(const HeldDisk& earlier, std::vector<Extent> changes);

  HeldDisk record;
  DiskImage image;
  std::vector<Extent> extents = {};
  snapshot::MemoryPlan plan = {};
};

}  // namespace kvmcore
