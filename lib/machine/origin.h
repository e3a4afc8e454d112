// The snapshot or fork that a machine began as, for as long as it reads from that. For one thread
// at a time.
#pragma once

#include <atomic>
#include <map>

#include "devices/block/write_log.h"
#include "machine/disks/held_disk.h"
#include "machine/likeness.h"
#include "machine/ram/ram_image.h"

namespace kvmcore {

class Origin {
 public:
  // `to_compare` has the same bytes as `memory`, and outlives this.
  void Set(std::shared_ptr<const snapshot::MemoryImage> memory, const Image& to_compare) {
    memory_ = std::move(memory);
    to_compare_ = &to_compare;
  }
  void Set(const SavedDisk& disk, std::shared_ptr<WriteLog> since) {
    disks_[disk.record.number] = {.image = disk.image, .since = std::move(since)};
    if (disk.image->is_supplied()) has_supplied_disks_ = true;
  }

  // Any thread may ask.
  bool has_supplied_disks() const { return has_supplied_disks_; }

  bool MemoryBuildsOn(const snapshot::Id& id) const { return memory_ && BuildsOn(*memory_, id); }
  // It compares all that the guest has touched.
  absl::StatusOr<Likeness> LikenessOf(const RamImage& ram) const {
    ASSIGN_OR_RETURN(std::vector<Extent> changes,
                     ram.ChangedSince(*to_compare_, memory_->DataWindows()));
    return Likeness{.image = memory_, .changes = std::move(changes)};
  }

  std::optional<Likeness> LikenessOfDisk(uint32_t number) const {
    if (!disks_.contains(number)) return std::nullopt;
    const Disk& disk = disks_.at(number);
    std::optional<std::vector<Extent>> changes = disk.since->Extents();
    if (!changes) return std::nullopt;
    return Likeness{.image = disk.image, .changes = *std::move(changes)};
  }

 private:
  struct Disk {
    std::shared_ptr<const snapshot::MemoryImage> image;
    std::shared_ptr<WriteLog> since;
  };

  std::shared_ptr<const snapshot::MemoryImage> memory_;
  const Image* to_compare_ = nullptr;
  std::map<uint32_t, Disk> disks_;  // By number.
  std::atomic<bool> has_supplied_disks_ = false;
};

}  // namespace kvmcore
