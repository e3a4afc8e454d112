// A snapshot's memory together with its entries in the cache. A read takes what it can from those,
// and the rest from the snapshot's files. Only the `Fill` methods add to the cache. Thread-safe.
#pragma once

#include "cache/directory.h"
#include "cache/plan.h"

namespace kvmcore::cache {

class CachedImage final : public snapshot::ChunkedImage {
 public:
  // Each may come to need a mapping of its own, and Linux allows a process 65,530 of those.
  static constexpr size_t kMaxWindows = 16'384;

  // Whether the cache is of use to it. A single raw file is mapped as it is, a client may change a
  // plain one, and a fork's file on a disk cannot be an entry.
  static bool Suits(const snapshot::MemoryImage& image);

  // An image whose files are all a fork's needs no `options`.
  static absl::StatusOr<std::shared_ptr<CachedImage>> Open(
      const std::optional<CacheOptions>& options,
      std::shared_ptr<const snapshot::MemoryImage> image, Room room);

  const snapshot::MemoryImage& uncached() const { return *image_; }
  const std::filesystem::path& spare_working_set() const { return spare_working_set_; }
  // False if the cache could give it no room at all.
  bool has_room() const;

  std::span<const PlannedWindow> windows() const { return windows_; }
  const PlannedWindow* FindWindow(uint64_t offset) const;  // Null for zeros.
  Entry* EntryOf(const PlannedWindow& window) const;       // Null if it is all patch.
  bool HasWhole(const PlannedWindow& window) const;

  // These two return whether the cache now has what was asked for. It may have had no room.
  absl::StatusOr<bool> FillChunk(const PlannedWindow& window, uint64_t offset) const;
  absl::StatusOr<bool> FillWindow(const PlannedWindow& window) const;
  // Whether the cache has all of the window, but perhaps not yet as a huge page.
  bool AwaitsHugePage(const PlannedWindow& window) const;
  // Fills the windows of the `layers` newest layers, on every CPU.
  absl::Status FillLayers(size_t layers, const Progress& progress,
                          const std::function<absl::Status()>& go_on = {}) const;

  uint64_t size() const override { return image_->size(); }
  absl::StatusOr<uint32_t> ReadChunk(uint64_t number, uint32_t wanted,
                                     snapshot::ChunkBuffer buffer) const override;
  void Advise(Extent extent) const override;

 private:
  explicit CachedImage(std::shared_ptr<const snapshot::MemoryImage> image)
      : image_(std::move(image)),
        windows_(PlanWindows(*image_)),
        entries_(image_->files().size()) {}

  // A fork's files come first. This returns how many there are.
  absl::StatusOr<size_t> AdoptForksFiles();
  // For the layers from `newest` down.
  absl::Status OpenEntries(const Directory& directory, size_t newest, Room room);
  absl::Status FillAsHugePage(const PlannedWindow& window) const;
  // The frames of the chunk at `offset` that the cache has as this image does.
  uint32_t CachedFrames(uint64_t offset) const;

  const std::shared_ptr<const snapshot::MemoryImage> image_;
  const std::vector<PlannedWindow> windows_;
  Directory::Entries entries_;  // By layer. A parent that has no windows has none.
  std::filesystem::path spare_working_set_;
};

}  // namespace kvmcore::cache
