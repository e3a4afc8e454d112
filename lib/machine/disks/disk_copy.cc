#include "machine/disks/disk_copy.h"

#include "kvmcore/base/units.h"

namespace kvmcore {

absl::StatusOr<DiskCopy> DiskCopy::Of(const DiskInUse& disk,
                                      const std::function<absl::Status()>& go_on) {
  const uint64_t size = disk.backend->size();
  if (size > kMaxLayeredDiskSize) {
    return OutOfRange("{} is over {}, the most for a snapshot", disk.backend->name(),
                      FormatSize(kMaxLayeredDiskSize));
  }
  ASSIGN_OR_RETURN(DiskImage image, DiskImage::Of(disk.backend, disk.log, go_on));
  DiskCopy copy = {.record = {.number = disk.number, .size = size}, .image = std::move(image)};
  copy.plan.size = copy.image.size();
  return copy;
}

void DiskCopy::PlanAllOfIt() { extents = image.data_extents(); }

// Zeros are held too, since they hide the base's data. Where it has none, they need not be.
absl::Status DiskCopy::PlanWhatIsOverTheBase(const DiskBackend& disk) {
  if (disk.base() == nullptr) {
    PlanAllOfIt();
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(std::vector<Extent> in_the_base, disk.base()->DataExtents());
  const std::vector<Extent> in_either = Union(std::move(in_the_base), image.data_extents());
  extents = Intersection(disk.ExtentsOverBase(), in_either);
  record.base = disk.base()->stamps();
  plan.diff = true;
  return absl::OkStatus();
}

void DiskCopy::PlanChangesSince(const HeldDisk& earlier, std::vector<Extent> changes) {
  extents = std::move(changes);
  record.base = earlier.base;
  plan.diff = true;
}

}  // namespace kvmcore
