#include "cache/needed_chunks.h"

#include <unordered_map>

#include "base/bits.h"

namespace kvmcore::cache {

std::vector<NeededChunk> ChunksOf(std::span<const snapshot::ListedRun> runs,
                                  const CachedImage& image) {
  using snapshot::kChunkSize;
  std::vector<NeededChunk> chunks;
  std::unordered_map<uint64_t, size_t> index_by_offset;
  for (const snapshot::ListedRun& run : runs) {
    const Extent extent = run.extent();
    const PlannedWindow* window = image.FindWindow(extent.offset);
    if (window == nullptr) continue;
    for (uint64_t at = AlignDown(extent.offset, kChunkSize); at < extent.end(); at += kChunkSize) {
      const auto [found, is_new] = index_by_offset.try_emplace(at, chunks.size());
      if (is_new) chunks.push_back({.window = window, .offset = at, .written = 0});
      if (!run.is_written) continue;
      chunks[found->second].written |=
          snapshot::FramesOfChunk(FramesOf(extent), at - window->offset);
    }
  }
  return chunks;
}

}  // namespace kvmcore::cache
