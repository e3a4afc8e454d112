// The file of an overlay: a header, a bit for each block that it holds, and a sparse copy of the
// disk. docs/disks.md describes its bytes. Thread-safe.
//
// Invariants:
// (1) A block is held only once all of its bytes are in the file. It then stays held.
// (2) Its bit reaches the file only after those bytes have reached the disk. So whatever stops us,
//     a block reads either as it did before, or as it was written.
#pragma once

#include <set>

#include "devices/block/block_set.h"
#include "devices/block/image_file.h"

namespace kvmcore {

class OverlayFile {
 public:
  // Whether an overlay at that `DiskConfig::overlay_path` outlasts its machine.
  static bool IsKept(const std::filesystem::path& path);
  static std::filesystem::path DirectoryFor(const std::filesystem::path& path);

  // Makes the file, unless it is there. `below` may be null for one that is.
  static absl::StatusOr<std::unique_ptr<OverlayFile>> Open(const std::filesystem::path& path,
                                                           const DiskBackend* below);

  const ImageFile& file() const { return *file_; }
  uint64_t disk_size() const { return disk_size_; }
  // Where an offset of the disk is in the file.
  uint64_t PlaceOf(uint64_t offset) const { return data_start_ + offset; }

  const BlockSet& held() const { return held_; }
  void Hold(Extent extent);
  // Where the file has data for the disk, whether or not it is held.
  std::vector<Extent> DataExtents() const;
  absl::Status Flush();

 private:
  OverlayFile(std::unique_ptr<ImageFile> file, bool is_kept, uint64_t disk_size, BlockSet held);

  absl::Status Format(const std::filesystem::path& path, const DiskBackend& below) const;
  absl::Status Grow() const;
  absl::Status Load();

  const std::unique_ptr<ImageFile> file_;
  const bool is_kept_;
  const uint64_t disk_size_;
  const uint64_t data_start_;
  BlockSet held_;

  Mutex flush_mutex_;
  Mutex mutex_;
  std::set<uint64_t> stale_pages_ ABSL_GUARDED_BY(mutex_);  // Of the bits in the file.
};

}  // namespace kvmcore
