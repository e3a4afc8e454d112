// Work on all of a memory goes by aligned windows, and within one by 4 KiB frames.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <absl/base/dynamic_annotations.h>
#include <absl/functional/function_ref.h>

#include "base/extent.h"
#include "base/status.h"
#include "kvmcore/base/units.h"

namespace kvmcore {

inline constexpr uint64_t kWindowSize = 2_MiB;
using FrameMask = std::bitset<kWindowSize / kFrameSize>;

// The frames of `extent`, which is whole frames within one window.
inline FrameMask FramesOf(Extent extent) {
  const FrameMask as_many = ~FrameMask() >> ((kWindowSize - extent.size) / kFrameSize);
  return as_many << (extent.offset % kWindowSize / kFrameSize);
}

template <typename Visitor>
void ForEachPartInAWindow(Extent extent, const Visitor& visit) {
  for (uint64_t at = extent.offset; at < extent.end();) {
    const uint64_t size = std::min(kWindowSize - at % kWindowSize, extent.end() - at);
    visit(Extent{.offset = at, .size = size});
    at += size;
  }
}

// The runs of `frames`, whose first is at `offset` in the memory.
template <size_t kCount>
std::vector<Extent> RunsOf(uint64_t offset, const std::bitset<kCount>& frames) {
  std::vector<Extent> runs;
  if (frames.none()) return runs;
  for (size_t first = 0; first < kCount;) {
    size_t end = first;
    while (end < kCount && frames[end]) ++end;
    if (end != first) runs.push_back({offset + first * kFrameSize, (end - first) * kFrameSize});
    first = end + 1;
  }
  return runs;
}

struct Window {
  uint64_t offset;
  FrameMask frames;
  std::byte* buffer;  // Has room for the whole window, and is aligned for direct I/O.

  // Visits each run of `mask`, by its offset in the memory and its place in the buffer.
  absl::Status ForEachRun(
      const FrameMask& mask,
      absl::FunctionRef<absl::Status(uint64_t, std::span<std::byte>)> visit) const {
    for (const Extent& run : RunsOf(offset, mask)) {
      RETURN_IF_ERROR(visit(run.offset, {buffer + (run.offset - offset), run.size}));
    }
    return absl::OkStatus();
  }
};

// For a guest's bytes that a device may be writing. A torn copy does no harm, since the dirty log
// then has the page copied again.
inline void CopyWhileInUse(std::byte* to, const std::byte* from, size_t size) {
  ABSL_ANNOTATE_IGNORE_READS_BEGIN();
  std::memcpy(to, from, size);
  ABSL_ANNOTATE_IGNORE_READS_END();
}

inline bool AllZeros(std::span<const std::byte> bytes) {
  return bytes[0] == std::byte{0} && std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) == 0;
}

}  // namespace kvmcore
