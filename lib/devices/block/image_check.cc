#include "devices/block/image_check.h"

#include <vector>

#include "base/extent.h"
#include "base/file.h"
#include "base/status.h"
#include "kvmcore/base/units.h"

namespace kvmcore {
namespace {

constexpr uint64_t kMaxCompared = 1_GiB;  // So that a restore does not wait long.

bool HasItsTime(const ImageAtSave& disk, const std::filesystem::path& image) {
  const int64_t modified = ModificationTime(image);
  if (modified == 0) return true;
  return disk.modified != 0 ? modified == disk.modified : modified <= disk.snapshot_time;
}

bool AreKnownToBeEqual(const std::filesystem::path& first, const std::filesystem::path& second) {
  const absl::StatusOr<InputFile> one = InputFile::Open("disk", first);
  const absl::StatusOr<InputFile> other = InputFile::Open("disk", second);
  if (!one.ok() || !other.ok() || one->size() != other->size()) return false;

  std::vector<Extent> data = DataExtents(one->fd(), 1);
  std::ranges::copy(DataExtents(other->fd(), 1), std::back_inserter(data));
  data = Coalesce(std::move(data));
  if (TotalSize(data) > kMaxCompared) return false;

  std::string ours;
  std::string theirs;
  for (const Extent& extent : data) {
    for (uint64_t at = extent.offset; at < extent.end(); at += ours.size()) {
      ours.resize(std::min(256_KiB, extent.end() - at));
      theirs.resize(ours.size());
      const bool were_read = one->Read(at, std::as_writable_bytes(std::span(ours))).ok() &&
                             other->Read(at, std::as_writable_bytes(std::span(theirs))).ok();
      if (!were_read || ours != theirs) return false;
    }
  }
  return true;
}

}  // namespace

absl::Status CheckUnchanged(const ImageAtSave& disk, const std::filesystem::path& image) {
  if (HasItsTime(disk, image)) return absl::OkStatus();
  // A copy has a time of its own, but is as good as an original that has not changed.
  if (HasItsTime(disk, disk.path) && AreKnownToBeEqual(disk.path, image)) return absl::OkStatus();
  return FailedPrecondition(
      "disk {} was written after the snapshot, and the guest may corrupt it; a copy that was made "
      "with cp -p just after the save gets no such warning",
      Quote(image.native()));
}

}  // namespace kvmcore
