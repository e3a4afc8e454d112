// A working set as it is fetched, which is by chunks, since each has to be inflated whole.
#pragma once

#include "snapshot/working_set_file.h"

namespace kvmcore::snapshot {

struct NeededChunk {
  Extent extent() const { return {offset, kChunkSize}; }

  uint64_t offset;
  // A bit for each frame that the guest needs, and for each of those that it is likely to write.
  uint32_t frames = 0;
  uint32_t written = 0;
};

// Each comes once, in the place of its first run.
std::vector<NeededChunk> ChunksOf(std::span<const ListedRun> runs);

}  // namespace kvmcore::snapshot
