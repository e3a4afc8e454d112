#include "machine/disks/disk_series.h"

#include <algorithm>

#include "kvmcore/base/units.h"

namespace kvmcore {
namespace {

void PlanAllOfIt(DiskCopy& copy) { copy.extents = copy.image.data_extents(); }

// Zeros are held too, since they hide the base's data. Where it has none, they need not be.
absl::Status PlanWhatIsOverTheBase(const DiskBackend& disk, DiskCopy& copy) {
  ASSIGN_OR_RETURN(std::vector<Extent> in_the_base, disk.base()->DataExtents());
  const std::vector<Extent> in_either = Union(std::move(in_the_base), copy.image.data_extents());
  copy.extents = Intersection(disk.ExtentsOverBase(), in_either);
  copy.record.base = disk.base()->stamps();
  copy.plan.diff = true;
  return absl::OkStatus();
}

void PlanWhatWasWritten(const SavedDisk& parent, const std::vector<Extent>& written,
                        DiskCopy& copy) {
  copy.extents = written;
  copy.record.base = parent.record.base;
  copy.plan.diff = true;
  copy.plan.parents = parent.image->lineage();
}

}  // namespace

void DiskSeries::ContinueFrom(const std::filesystem::path& state, const snapshot::Id& id,
                              std::vector<HeldDisk> held) {
  state_ = state;
  id_ = id;
  held_ = std::move(held);
}

// A plain diff may be written over its parent, whose disk files then go.
std::optional<SavedDisk> DiskSeries::OpenParent(uint32_t number, const FrozenDisk& disk,
                                                const SaveOptions& options) const {
  if (!options.diff || options.plain || !disk.written) return std::nullopt;
  const auto held = std::ranges::find(held_, number, &HeldDisk::number);
  if (held == held_.end() || (options.with_disks && !held->stands_alone())) return std::nullopt;
  absl::StatusOr<SavedDisk> parent = SavedDisk::Open(*held, state_, id_);
  if (!parent.ok()) return std::nullopt;
  return *std::move(parent);
}

absl::StatusOr<std::vector<DiskCopy>> DiskSeries::Plan(
    std::span<const FrozenDisk> disks, const SaveOptions& options,
    const std::function<absl::Status()>& go_on) const {
  std::vector<DiskCopy> copies;
  for (uint32_t number = 0; number < disks.size(); ++number) {
    const FrozenDisk& disk = disks[number];
    const DiskBackend& backend = *disk.backend;
    const std::optional<SavedDisk> parent = OpenParent(number, disk, options);
    const bool needs_all = options.with_disks || backend.base() == nullptr;
    if (!parent && !needs_all && !disk.has_overlay) continue;
    if (backend.size() > kMaxLayeredDiskSize) {
      return OutOfRange("{} is over {}, the most for a snapshot", backend.name(),
                        FormatSize(kMaxLayeredDiskSize));
    }

    ASSIGN_OR_RETURN(DiskImage image, DiskImage::Of(disk.backend, go_on));
    DiskCopy copy = {.record = {.number = number, .size = backend.size()},
                     .image = std::move(image)};
    copy.plan.format = options.format;
    copy.plan.size = copy.image.size();
    if (parent && disk.written) {
      PlanWhatWasWritten(*parent, *disk.written, copy);
    } else if (needs_all) {
      PlanAllOfIt(copy);
    } else {
      RETURN_IF_ERROR(PlanWhatIsOverTheBase(backend, copy));
    }
    copies.push_back(std::move(copy));
  }
  return copies;
}

}  // namespace kvmcore
