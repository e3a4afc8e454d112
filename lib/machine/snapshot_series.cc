#include "machine/snapshot_series.h"

#include "snapshot/copy.h"
#include "snapshot/plain_diff.h"

namespace kvmcore {

absl::Status SnapshotSeries::HoldLogging() {
  if (holder_) return absl::OkStatus();
  ASSIGN_OR_RETURN(holder_, logging_.Hold());
  return absl::OkStatus();
}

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
  RETURN_IF_ERROR(HoldLogging());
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

// As the files are now, which a merge may have changed.
absl::StatusOr<snapshot::Lineage> SnapshotSeries::CheckedLineage() const {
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
  if (!knows_changes_) {
    // All that the guest has ever touched includes what it has written.
    ASSIGN_OR_RETURN(extents, memory.Touched());
  }
  plan.parents = lineage_;
  RETURN_IF_ERROR(snapshot::PlanPlainDiff(memory, files.memory, extents, plan));
  return extents;
}

absl::Status SnapshotSeries::Save(const RamImage& memory, std::span<const DiskCopy> disks,
                                  const snapshot::State& state, const SnapshotFiles& files,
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
  if (options.track_dirty_pages) RETURN_IF_ERROR(HoldLogging());

  ASSIGN_OR_RETURN(const auto draft, snapshot::Draft::Begin(files, plan));
  std::vector<snapshot::CopyJob> jobs = {
      {.from = memory, .extents = extents, .to = draft->memory()}};
  for (const DiskCopy& disk : disks) {
    ASSIGN_OR_RETURN(Sink* const sink, draft->AddDisk(disk.record.number, disk.plan));
    jobs.push_back({.from = disk.image, .extents = disk.extents, .to = *sink});
  }
  RETURN_IF_ERROR(snapshot::CopyAll(jobs, options.progress));
  ASSIGN_OR_RETURN(lineage_, draft->Commit(state));

  knows_changes_ = holder_ != nullptr;
  origin_ = nullptr;
  changes_ = {};
  return absl::OkStatus();
}

}  // namespace kvmcore
