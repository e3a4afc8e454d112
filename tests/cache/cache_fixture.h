// A model memory whose snapshots are opened through a cache.
#pragma once

#include "cache/cached_image.h"
#include "support/cache.h"
#include "support/model_memory.h"
#include "support/testing.h"

namespace kvmcore::cache {

struct CacheFixture : testing::Test, ModelMemory {
  static constexpr uint64_t kWholeWindows = 8_MiB;

  CacheFixture() : ModelMemory(kWholeWindows + 20_KiB) {}

  void SaveNoise(const std::string& name) {
    Write({0, size()});
    Must(SaveChanges({}, name));
  }

  std::shared_ptr<CachedImage> Open(const std::string& name, Room room = Room::kByEvicting) const {
    return Must(CachedImage::Open(scratch.options(cache_size), ImageOf(shelf[name]), room));
  }

  std::shared_ptr<CachedImage> Warm(const std::string& name, Room room = Room::kByEvicting) const {
    std::shared_ptr<CachedImage> image = Open(name, room);
    Must(image->FillLayers(snapshot::kMaxChainFiles, {}));
    return image;
  }

  // As a clone can that dies with faults under way, or a filler that is killed amid a write.
  static void PutRubbishInHoles(const CachedImage& image) {
    const std::vector<std::byte> rubbish(snapshot::kChunkSize, std::byte{0xee});
    for (const PlannedWindow& window : image.windows()) {
      const Entry* entry = image.EntryOf(window);
      if (entry == nullptr) continue;
      for (uint64_t at = window.offset; at < window.offset + kWindowSize; at += rubbish.size()) {
        if (!entry->HasChunk(at)) Must(WriteAll(entry->fd(), "it", entry->PlaceOf(at), rubbish));
      }
    }
  }

  const ScratchCache scratch;
  std::optional<uint64_t> cache_size;
};

}  // namespace kvmcore::cache
