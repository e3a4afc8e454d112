// Says where each window of a snapshot's memory comes from when it is restored through the cache.
//
// A window is mapped whole from the entry of one layer, which is one file of the chain. That is how
// a diff shares its parent's pages. What newer layers change there is the window's patch, of which
// each clone gets a copy of its own. A layer that would make the patch large has the window in its
// own entry instead. A window with little data is all patch, on top of zeros. A fork's file is its
// own entry, and so can have only the windows of which it holds every frame.
#pragma once

#include <optional>
#include <vector>

#include "snapshot/memory_image.h"

namespace kvmcore::cache {

inline constexpr size_t kMaxPatchFrames = 64;

// A bit for each frame of a window, by chunk.
using ChunkMasks = std::array<uint16_t, snapshot::kWindowChunks>;

inline size_t ChunkInWindow(uint64_t offset) { return offset % kWindowSize / snapshot::kChunkSize; }

struct PlannedWindow {
  bool has_patch() const { return patch != ChunkMasks(); }

  uint64_t offset = 0;
  std::optional<uint8_t> layer = {};  // An index into `MemoryImage::files`.
  ChunkMasks patch = {};
};

// In order. A window that is all zeros is left out.
std::vector<PlannedWindow> PlanWindows(const snapshot::MemoryImage& image);

}  // namespace kvmcore::cache
