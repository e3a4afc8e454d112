#include "snapshot/chunked_image.h"

#include <algorithm>
#include <utility>

#include "base/bits.h"

namespace kvmcore::snapshot {

void ClearFrames(uint32_t frames, ChunkBuffer buffer) {
  for (size_t frame = 0; frame < kChunkFrames; ++frame) {
    if (HasBit(frames, frame)) std::memset(&buffer[frame * kFrameSize], 0, kFrameSize);
  }
}

absl::Status ChunkedImage::Read(uint64_t offset, std::span<std::byte> pages) {
  std::array<std::byte, kChunkSize> buffer;
  while (!pages.empty()) {
    const uint64_t lead = offset % kChunkSize;
    const uint64_t size = std::min(kChunkSize - lead, pages.size());
    const uint32_t wanted = ((1U << (size / kFrameSize)) - 1) << (lead / kFrameSize);
    ASSIGN_OR_RETURN(const uint32_t filled, ReadChunk(offset / kChunkSize, wanted, buffer));
    ClearFrames(wanted & ~filled, buffer);
    std::memcpy(pages.data(), &buffer[lead], size);
    offset += size;
    pages = pages.subspan(size);
  }
  return absl::OkStatus();
}

absl::Status ChunkedImage::ReadWindow(Window& window) const {
  const FrameMask asked = std::exchange(window.frames, {});
  for (uint64_t at = 0; at < kWindowSize; at += kChunkSize) {
    const uint32_t wanted = FramesOfChunk(asked, at);
    if (wanted == 0) continue;
    const uint64_t number = (window.offset + at) / kChunkSize;
    const ChunkBuffer place(window.buffer + at, kChunkSize);
    ASSIGN_OR_RETURN(const uint32_t filled, ReadChunk(number, wanted, place));
    window.frames |= FrameMask(filled) << (at / kFrameSize);
  }
  return absl::OkStatus();
}

}  // namespace kvmcore::snapshot
