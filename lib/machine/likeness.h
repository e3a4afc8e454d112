// How a running machine's memory or disk differs from a snapshot's. Plain data.
#pragma once

#include <optional>

#include "snapshot/memory_image.h"

namespace kvmcore {

// Whether the file with that id is in the image's chain, and is sure to hold what it did at first.
inline bool BuildsOn(const snapshot::MemoryImage& image, const snapshot::Id& id) {
  return std::ranges::none_of(image.files(), &snapshot::MemoryFile::is_plain) &&
         std::ranges::count(image.files(), id, &snapshot::MemoryFile::id) != 0;
}

struct Likeness {
  // Where it may differ from the snapshot whose file that is, or nothing if it does not build on
  // it.
  std::optional<std::vector<Extent>> ChangesSince(const snapshot::Id& id) const {
    if (!BuildsOn(*image, id)) return std::nullopt;
    std::vector<Extent> all = changes;
    for (const snapshot::MemoryFile& file : image->files()) {
      if (file.id() == id) break;
      all = Union(std::move(all), file.HeldExtents());
    }
    return all;
  }

  std::shared_ptr<const snapshot::MemoryImage> image;
  std::vector<Extent> changes;  // Outside these it is the same as `image`.
};

}  // namespace kvmcore
