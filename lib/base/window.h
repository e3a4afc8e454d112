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
    size_t first = 0;
    while (first < mask.size()) {
      size_t end = first;
      while (end < mask.size() && mask[end]) ++end;
      const std::span<std::byte> run(buffer + first * kFrameSize, (end - first) * kFrameSize);
      if (!run.empty()) RETURN_IF_ERROR(visit(offset + first * kFrameSize, run));
      first = end + 1;
    }
    return absl::OkStatus();
  }
};

inline bool AllZeros(std::span<const std::byte> bytes) {
  return bytes[0] == std::byte{0} && std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) == 0;
}

}  // namespace kvmcore
