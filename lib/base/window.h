// Work on all of a memory goes by aligned windows, and within one by 4 KiB frames.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <absl/functional/function_ref.h>

#include "base/extent.h"
#include "base/status.h"
#include "kvmcore/base/units.h"

namespace kvmcore {

inline constexpr uint64_t kWindowSize = 2_MiB;
using FrameMask = std::bitset<kWindowSize / kFrameSize>;

struct Window {
  uint64_t offset;
  FrameMask frames;
  std::byte* buffer;  // Has room for the whole window, and is aligned for direct I/O.

  // Visits each run of `mask`, by its offset in the memory and its place in the buffer.
  absl::Status ForEachRun(
      const FrameMask& mask,
      absl::FunctionRef<absl::Status(uint64_t, std::span<std::byte>)> visit) const {
    for (size_t first = 0, end = 0; end < mask.size(); first = ++end) {
      while (end < mask.size() && mask[end]) ++end;
      if (end == first) continue;
      RETURN_IF_ERROR(visit(offset + first * kFrameSize,
                            {buffer + first * kFrameSize, (end - first) * kFrameSize}));
    }
    return absl::OkStatus();
  }
};

// Fills the window's frames, or drops them from it if they are zeros. Thread-safe.
using WindowReader = absl::FunctionRef<absl::Status(Window&)>;

inline bool AllZeros(std::span<const std::byte> bytes) {
  return bytes[0] == std::byte{0} && std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) == 0;
}

}  // namespace kvmcore
