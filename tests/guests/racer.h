// What the `racer` guest's initrd holds: bytes to fill its memory with, and then traces.
#pragma once

#include <cstdint>

namespace racer {

inline constexpr uint64_t kFillerSize = 24 << 20;

// A trace has a 32-bit page number for each access.
inline constexpr uint32_t kIsWrite = 1U << 31;
inline constexpr uint32_t kEndOfTrace = UINT32_MAX;

}  // namespace racer
