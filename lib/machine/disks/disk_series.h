// What the snapshots of one machine hold of its disks, one after another. It remembers the latest,
// so that the next can be a diff. For one thread at a time.
#pragma once

#include <map>
#include <optional>

#include "kvmcore/machine/snapshot.h"
#include "machine/disks/disk_copy.h"
#include "machine/likeness.h"

namespace kvmcore {

class DiskSeries {
 public:
  // `disks` has all of the machine's, and the result those that the snapshot is to hold.
  absl::StatusOr<std::vector<DiskCopy>> Plan(std::span<const DiskInUse> disks,
                                             const SaveOptions& options,
                                             const std::function<absl::Status()>& go_on) const;

  // Says which snapshot the machine has just been saved to or restored from. Then, for each disk
  // that it holds, what logs the writes since.
  void ContinueFrom(const std::filesystem::path& state, const snapshot::Id& id);
  void Track(const HeldDisk& record, std::shared_ptr<WriteLog> since);

  // Nothing unless the latest snapshot holds that disk, and is still there.
  std::optional<Likeness> LikenessToTheLatest(uint32_t number) const;

 private:
  struct Tracked {
    HeldDisk record;
    std::shared_ptr<WriteLog> since;
  };
  struct Parent {
    SavedDisk saved;
    std::vector<Extent> changes;
  };

  // Nothing unless a diff can be laid over the latest snapshot's disk.
  std::optional<Parent> OpenParent(uint32_t number, const SaveOptions& options) const;

  std::filesystem::path state_;
  snapshot::Id id_ = {};
  std::map<uint32_t, Tracked> held_;  // By number.
};

}  // namespace kvmcore
