// A working set as a clone fetches it, which is by whole chunks.
#pragma once

#include "cache/cached_image.h"
#include "snapshot/working_set_file.h"

namespace kvmcore::cache {

struct NeededChunk {
  Extent extent() const { return {offset, snapshot::kChunkSize}; }

  const PlannedWindow* window;
  uint64_t offset;
  uint32_t written;  // A bit for each frame that the guest is likely to write.
};

// Each comes once, in the place of its first run. Those that are all zeros may be left out.
std::vector<NeededChunk> ChunksOf(std::span<const snapshot::ListedRun> runs,
                                  const CachedImage& image);

}  // namespace kvmcore::cache
