// The snapshots of one machine, one after another. It remembers the latest and what has been
// written since, so that the next can be a diff. For one thread at a time.
#pragma once

#include "kvmcore/machine/snapshot.h"
#include "machine/likeness.h"
#include "machine/ram/dirty_logging.h"
#include "machine/ram/ram_image.h"
#include "memory/page_set.h"
#include "snapshot/memory_writer.h"

namespace kvmcore {

class SnapshotSeries {
 public:
  SnapshotSeries(DirtyLogging& logging, const RamLayout& layout)
      : logging_(logging), layout_(layout) {}

  // For a restored machine, whose latest snapshot is the one that it came from.
  void ContinueFrom(const snapshot::Lineage& lineage) { lineage_ = lineage; }
  // For a guest from a fork, another host or a store, whose first memory no snapshot here has.
  void ContinueFromUnsaved() { began_unsaved_ = true; }
  // For while the memory is just as the latest snapshot has it, or zeros if there is none. The next
  // snapshot can then be a diff.
  absl::Status StartTracking();
  // The same with no log, which would cost the guest its huge pages. The first diff then compares
  // what has been touched with `origin`, which is the latest snapshot's memory and outlives this.
  void TrackByComparing(const Image& origin);
  absl::Status ForgetChangesSoFar();

  bool is_logging() const { return holder_ != nullptr; }

  struct MemoryCopy {
    snapshot::MemoryPlan plan;
    std::vector<Extent> extents;
  };
  // What the next snapshot needs, beside the changes that `memory` will tell of.
  absl::StatusOr<MemoryCopy> Plan(const RamImage& memory, const SnapshotFiles& files,
                                  const SaveOptions& options);
  // That snapshot has been written. `since` may be null.
  void NoteSaved(snapshot::Lineage lineage, std::unique_ptr<DirtyLogging::Holder> since);

  // The latest snapshot's memory, as its files are now.
  absl::StatusOr<std::shared_ptr<snapshot::MemoryImage>> OpenLatest() const;
  // Nothing unless that is still there, and a log has all writes since.
  absl::StatusOr<std::optional<Likeness>> LikenessToTheLatest();

 private:
  absl::Status CollectChanges();
  absl::StatusOr<snapshot::Lineage> CheckedLineage() const;
  // Completes the plan of a diff, and returns what is to be copied into it.
  absl::StatusOr<std::vector<Extent>> PlanDiff(const RamImage& memory, const SnapshotFiles& files,
                                               snapshot::MemoryPlan& plan) const;

  DirtyLogging& logging_;
  const RamLayout& layout_;
  snapshot::Lineage lineage_;  // The latest snapshot's memory file, and its parents.
  std::unique_ptr<DirtyLogging::Holder> holder_;
  const Image* origin_ = nullptr;
  // Whether one of those two can tell every write since that snapshot or, if there is none, the
  // start.
  bool knows_changes_ = false;
  bool began_unsaved_ = false;
  PageSet changes_;  // Those writes. They outlast a snapshot that fails.
};

}  // namespace kvmcore
