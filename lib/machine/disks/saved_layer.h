// A disk as a snapshot has it: the snapshot's blocks, over its base if it needs one. Thread-safe.
#pragma once

#include <memory>

#include "cache/cached_image.h"
#include "devices/block/backend.h"
#include "kvmcore/devices/config.h"
#include "machine/disks/held_disk.h"

namespace kvmcore {

// Opens the image that `config` names, and refuses it unless it is the one that was saved. Null for
// a disk that stands alone.
absl::StatusOr<std::unique_ptr<DiskBackend>> OpenBase(const HeldDisk& record,
                                                      const DiskConfig& config);

class SavedLayer final : public ReadOnlyBackend {
 public:
  // With `cached`, what is read stays in the page cache for other clones. The last two may be null.
  SavedLayer(SavedDisk saved, const std::string& id, std::unique_ptr<DiskBackend> base,
             std::shared_ptr<cache::CachedImage> cached = nullptr);

  const std::string& name() const override { return name_; }
  uint64_t size() const override { return saved_.record.size; }
  absl::Status Read(uint64_t offset, std::span<const iovec> buffers) override;
  FilePlace PlaceToRead(Extent extent) const override;

  absl::StatusOr<std::vector<Extent>> DataExtents() const override;
  std::vector<Extent> ExtentsOverBase() const override { return saved_.image->HeldExtents(); }
  const DiskBackend* base() const override { return base_.get(); }

 private:
  // Those of a chunk that are not the base's, a bit for each.
  uint32_t OwnFrames(uint64_t chunk) const;
  bool IsAllInTheBase(Extent extent) const;
  // `frames` is of one chunk, and the result is in their places in `buffer`.
  absl::Status ReadOwn(uint64_t chunk, uint32_t frames, snapshot::ChunkBuffer buffer) const;
  absl::Status ReadWithinAChunk(Extent extent, std::span<const iovec> buffers) const;

  const SavedDisk saved_;
  const std::unique_ptr<DiskBackend> base_;
  const std::shared_ptr<cache::CachedImage> cached_;
  const std::string name_;
};

}  // namespace kvmcore
