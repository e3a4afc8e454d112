// Joins chunks that lie close together in a pack, so that one request brings many.
#pragma once

#include <map>

#include "store/manifest.h"

namespace kvmcore::store {

inline constexpr uint64_t kMaxSpanSize = 2_MiB;

struct Span {
  uint32_t pack;
  Extent extent;
  std::vector<ChunkRef> chunks;
};

// The spans are in the order of their first chunks. The first few are at most `first_size`, and so
// come sooner, and later ones grow from that.
inline std::vector<Span> PlanSpans(const Manifest& manifest, std::span<const ChunkRef> chunks,
                                   uint64_t first_size = kMaxSpanSize) {
  constexpr uint64_t kMaxGap = 256_KiB;  // Fetching more than this for nothing costs a request.
  constexpr size_t kSpansOfOneSize = 4;
  std::vector<Span> spans;
  std::map<uint32_t, size_t> latest_by_pack;
  uint64_t max_size = first_size;
  const auto can_join = [&](const Extent& span, const Extent& place) {
    return place.offset >= span.offset && place.offset <= span.end() + kMaxGap &&
           place.end() <= span.offset + max_size;
  };

  for (const ChunkRef ref : chunks) {
    const StoredChunk& chunk = manifest[ref];
    const Extent place = {.offset = chunk.offset, .size = chunk.size};
    const auto latest = latest_by_pack.find(chunk.pack);
    if (latest != latest_by_pack.end() && can_join(spans[latest->second].extent, place)) {
      Span& span = spans[latest->second];
      span.extent.size = std::max(span.extent.end(), place.end()) - span.extent.offset;
      span.chunks.push_back(ref);
      continue;
    }
    latest_by_pack[chunk.pack] = spans.size();
    spans.push_back({.pack = chunk.pack, .extent = place, .chunks = {ref}});
    if (spans.size() % kSpansOfOneSize == 0) max_size = std::min(2 * max_size, kMaxSpanSize);
  }
  return spans;
}

}  // namespace kvmcore::store
