#include "snapshot/needed_chunks.h"

#include <unordered_map>

#include "base/bits.h"

namespace kvmcore::snapshot {

std::vector<NeededChunk> ChunksOf(std::span<const ListedRun> runs) {
  std::vector<NeededChunk> chunks;
  std::unordered_map<uint64_t, size_t> index_by_offset;
  for (const ListedRun& run : runs) {
    const Extent extent = run.extent();
    for (uint64_t at = AlignDown(extent.offset, kChunkSize); at < extent.end(); at += kChunkSize) {
      const auto [found, is_new] = index_by_offset.try_emplace(at, chunks.size());
      if (is_new) chunks.push_back({.offset = at});
      NeededChunk& chunk = chunks[found->second];
      const uint32_t frames = FramesOfChunk(FramesOf(extent), at % kWindowSize);
      chunk.frames |= frames;
      if (run.is_written) chunk.written |= frames;
    }
  }
  return chunks;
}

}  // namespace kvmcore::snapshot
