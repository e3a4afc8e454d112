// An image that is read a chunk at a time, which is all that a subclass has to do. Thread-safe.
#pragma once

#include <absl/status/statusor.h>

#include "base/extent.h"
#include "base/image.h"
#include "kvmcore/paging/page_source.h"
#include "snapshot/format.h"

namespace kvmcore::snapshot {

using ChunkBuffer = std::span<std::byte, kChunkSize>;

class ChunkedImage : public Image, public PageSource {
 public:
  // Puts the `wanted` frames of a chunk, a bit for each, in their places in `buffer`. It may leave
  // out frames of zeros, and returns those that it has written.
  virtual absl::StatusOr<uint32_t> ReadChunk(uint64_t number, uint32_t wanted,
                                             ChunkBuffer buffer) const = 0;
  // Says that `extent` will be read soon. It does not wait.
  virtual void Advise(Extent extent) const = 0;

  // Takes any whole frames.
  absl::Status Read(uint64_t offset, std::span<std::byte> pages) final;
  absl::Status ReadWindow(Window& window) const final;
};

// The runs of `frames`, which has a bit for each frame of the chunk at `offset`.
inline std::vector<Extent> RunsInChunk(uint64_t offset, uint32_t frames) {
  return RunsOf(offset, std::bitset<kChunkFrames>(frames));
}

// Clears the frames of `buffer` that have a bit in `frames`.
void ClearFrames(uint32_t frames, ChunkBuffer buffer);

}  // namespace kvmcore::snapshot
