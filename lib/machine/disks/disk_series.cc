#include "machine/disks/disk_series.h"

namespace kvmcore {

void DiskSeries::ContinueFrom(const std::filesystem::path& state, const snapshot::Id& id) {
  state_ = state;
  id_ = id;
  held_.clear();
}

void DiskSeries::Track(const HeldDisk& record, std::shared_ptr<WriteLog> since) {
  held_[record.number] = {.record = record, .since = std::move(since)};
}

// A plain diff may be written over its parent, whose disk files then go.
std::optional<DiskSeries::Parent> DiskSeries::OpenParent(uint32_t number,
                                                         const SaveOptions& options) const {
  if (!options.diff || options.plain || !held_.contains(number)) return std::nullopt;
  const Tracked& held = held_.at(number);
  if (options.with_disks && !held.record.stands_alone()) return std::nullopt;
  std::optional<std::vector<Extent>> changes = held.since->Extents();
  absl::StatusOr<SavedDisk> saved = SavedDisk::Open(held.record, state_, id_);
  if (!changes || !saved.ok()) return std::nullopt;
  return Parent{.saved = *std::move(saved), .changes = *std::move(changes)};
}

std::optional<Likeness> DiskSeries::LikenessToTheLatest(uint32_t number) const {
  std::optional<Parent> parent = OpenParent(number, {.diff = true});
  if (!parent) return std::nullopt;
  return Likeness{.image = parent->saved.image, .changes = std::move(parent->changes)};
}

absl::StatusOr<std::vector<DiskCopy>> DiskSeries::Plan(
    std::span<const DiskInUse> disks, const SaveOptions& options,
    const std::function<absl::Status()>& go_on) const {
  std::vector<DiskCopy> copies;
  for (const DiskInUse& disk : disks) {
    std::optional<Parent> parent = OpenParent(disk.number, options);
    const bool has_no_image = disk.backend->base() == nullptr;
    if (!parent && !options.with_disks && !disk.has_overlay && !has_no_image) continue;

    ASSIGN_OR_RETURN(DiskCopy copy, DiskCopy::Of(disk, go_on));
    copy.plan.format = options.format;
    if (parent) {
      copy.PlanChangesSince(parent->saved.record, std::move(parent->changes));
      copy.plan.parents = parent->saved.image->lineage();
    } else if (options.with_disks) {
      copy.PlanAllOfIt();
    } else {
      RETURN_IF_ERROR(copy.PlanWhatIsOverTheBase(*disk.backend));
    }
    copies.push_back(std::move(copy));
  }
  return copies;
}

}  // namespace kvmcore
