#include "machine/snapshot_series.h"

#include "snapshot/plain_diff.h"

namespace kvmcore {

absl::Status SnapshotSeries::CollectChanges() {
  if (!holder_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<GuestRange> written, holder_->Take());
  for (const GuestRange& range : written) changes_.Add(range);
  return absl::OkStatus();
}

absl::Status SnapshotSeries::ForgetChangesSoFar() {
  RETURN_IF_ERROR(CollectChanges());
  changes_ = {};
  return absl::OkStatus();
}

absl::Status SnapshotSeries::StartTracking() {
  ASSIGN_OR_RETURN(holder_, logging_.Hold());
  knows_changes_ = true;
  return absl::OkStatus();
}

void SnapshotSeries::TrackByComparing(const Image& origin) {
  origin_ = &origin;
  knows_changes_ = true;
}

absl::StatusOr<std::shared_ptr<snapshot::MemoryImage>> SnapshotSeries::OpenLatest() const {
  const snapshot::Ancestor& latest = lineage_.at(0);
  return snapshot::MemoryImage::Open(latest.path, latest.id, CatalogueOf(lineage_));
}

absl::StatusOr<std::optional<Likeness>> SnapshotSeries::LikenessToTheLatest() {
  if (!holder_ || lineage_.empty()) return std::nullopt;
  const auto latest = OpenLatest();
  if (!latest.ok()) return std::nullopt;
  RETURN_IF_ERROR(CollectChanges());
  return Likeness{.image = *latest, .changes = layout_.ExtentsOf(PageSet(changes_).Take())};
}

// As the files are now, which a merge may have changed.
absl::StatusOr<snapshot::Lineage> SnapshotSeries::CheckedLineage() const {
  if (lineage_.empty() && began_unsaved_) {
    return FailedPrecondition(
        "a diff needs an earlier snapshot on this host, which a guest from a fork, another host or "
        "a store lacks; take a full one");
  }
  if (lineage_.empty() || !knows_changes_) {
    return FailedPrecondition(
        "a diff needs an earlier snapshot, and dirty tracking since; take a full one");
  }
  const auto image = OpenLatest();
  if (image.ok()) return (*image)->lineage();
  return FailedPrecondition("the diff's parent is gone, so take a full snapshot: {}",
                            std::string(image.status().message()));
}

absl::StatusOr<std::vector<Extent>> SnapshotSeries::PlanDiff(const RamImage& memory,
                                                             const SnapshotFiles& files,
                                                             snapshot::MemoryPlan& plan) const {
  std::vector<Extent> extents = layout_.ExtentsOf(PageSet(changes_).Take());
  if (origin_ != nullptr) {
    ASSIGN_OR_RETURN(extents, memory.ChangedSince(*origin_));
  }
  if (!plan.plain) {
    ASSIGN_OR_RETURN(plan.parents, CheckedLineage());
    return extents;
  }
  if (!knows_changes_ && began_unsaved_) {
    extents = memory.Occupied();
  } else if (!knows_changes_) {
    // All that the guest has ever touched includes what it has written.
    ASSIGN_OR_RETURN(extents, memory.Touched());
  }
  plan.parents = lineage_;
  RETURN_IF_ERROR(snapshot::PlanPlainDiff(memory, files.memory, extents, plan));
  return extents;
}

absl::StatusOr<SnapshotSeries::MemoryCopy> SnapshotSeries::Plan(const RamImage& memory,
                                                                const SnapshotFiles& files,
                                                                const SaveOptions& options) {
  RETURN_IF_ERROR(CollectChanges());

  snapshot::MemoryPlan plan = {.format = options.plain ? MemoryFormat::kRaw : options.format,
                               .size = memory.size(),
                               .diff = options.diff,
                               .plain = options.plain};
  std::vector<Extent> extents;
  if (options.diff) {
    ASSIGN_OR_RETURN(extents, PlanDiff(memory, files, plan));
  } else {
    extents = memory.Occupied();
  }
  if (!options.diff && !options.orphan_diffs) {
    const absl::StatusOr<snapshot::Lineage> latest = CheckedLineage();
    if (latest.ok()) plan.needed = ParentsIn(*latest);
  }
  return MemoryCopy{.plan = std::move(plan), .extents = std::move(extents)};
}

void SnapshotSeries::NoteSaved(snapshot::Lineage lineage,
                               std::unique_ptr<DirtyLogging::Holder> since) {
  lineage_ = std::move(lineage);
  holder_ = std::move(since);
  knows_changes_ = holder_ != nullptr;
  origin_ = nullptr;
  changes_ = {};
}

}  // namespace kvmcore
