// Bit fields, numbered as the specification numbers them.
#pragma once

#include <cstdint>

namespace kvmcore {

constexpr uint64_t Mask(int high, int low) { return (~uint64_t{0} >> (63 - high + low)) << low; }
constexpr uint64_t Field(uint64_t word, int high, int low) {
  return (word & Mask(high, low)) >> low;
}

inline constexpr uint64_t kValid = Mask(63, 63);  // In registers, commands and table entries alike.

}  // namespace kvmcore
