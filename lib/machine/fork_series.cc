#include "machine/fork_series.h"

#include "cache/layer_draft.h"

namespace kvmcore {

void ForkSeries::StartFrom(std::shared_ptr<const snapshot::MemoryImage> origin,
                           const Image& to_compare) {
  memory_ = snapshot::LayerStack(std::move(origin));
  to_compare_ = &to_compare;
}

void ForkSeries::StartFrom(const SavedDisk& origin, std::shared_ptr<WriteLog> since) {
  disks_[origin.record.number] = {.layers = snapshot::LayerStack(origin.image),
                                  .record = origin.record,
                                  .since = std::move(since)};
}

void ForkSeries::StopLogging() {
  to_compare_ = memory_.latest();
  log_.reset();
  changes_.clear();
}

absl::StatusOr<std::vector<Extent>> ForkSeries::FindChanges(const RamImage& memory) {
  if (to_compare_ != nullptr) {
    return memory.ChangedSince(*to_compare_, memory_.latest()->DataWindows());
  }
  if (!log_) return changes_;  // There has been no fork yet.
  ASSIGN_OR_RETURN(const std::vector<GuestRange> written, log_->Take());
  changes_ = Union(std::move(changes_), layout_.ExtentsOf(written));
  return changes_;
}

absl::StatusOr<snapshot::LayerStack::Plan> ForkSeries::PlanMemory(const RamImage& memory) {
  ASSIGN_OR_RETURN(std::vector<Extent> changes, FindChanges(memory));
  snapshot::LayerStack::Plan plan =
      memory_.PlanLayer(cache::WidenForMapping(std::move(changes), memory.size()));
  if (plan.below.empty()) {
    plan.extents = memory.Occupied();
  } else {  // It may have taken in other layers.
    plan.extents = cache::WidenForMapping(std::move(plan.extents), memory.size());
  }
  return plan;
}

absl::StatusOr<ForkSeries::Layers> ForkSeries::PlanDisk(const DiskBackend& disk, DiskCopy& copy) {
  const Disk& earlier = disks_[copy.record.number];
  snapshot::LayerStack::Plan plan;
  if (earlier.since) {
    const std::optional<std::vector<Extent>> changes = earlier.since->Extents();
    if (changes) plan = earlier.layers.PlanLayer(*changes);
  }
  if (plan.below.empty()) {
    RETURN_IF_ERROR(copy.PlanWhatIsOverTheBase(disk));
  } else {
    copy.PlanChangesSince(earlier.record, std::move(plan.extents));
  }
  return std::move(plan.below);
}

void ForkSeries::NoteForked(std::shared_ptr<const snapshot::MemoryImage> memory,
                            std::unique_ptr<DirtyLogging::Holder> since) {
  memory_.Adopt(std::move(memory));
  to_compare_ = nullptr;
  log_ = std::move(since);
  changes_.clear();
}

void ForkSeries::NoteForked(const SavedDisk& disk, std::shared_ptr<WriteLog> since) {
  Disk& latest = disks_[disk.record.number];
  latest.layers.Adopt(disk.image);
  latest.record = disk.record;
  latest.since = std::move(since);
}

}  // namespace kvmcore
