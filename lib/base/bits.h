// Alignment, and objects seen as bytes.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace kvmcore {

// Two cache lines, because CPUs prefetch them in pairs.
inline constexpr size_t kFalseSharingRange = 128;

inline uint64_t HostPageSize() { return static_cast<uint64_t>(getpagesize()); }

constexpr uint64_t DivideUp(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit; }

// `alignment` is a power of two.
constexpr uint64_t AlignDown(uint64_t value, uint64_t alignment) {
  return value & ~(alignment - 1);
}
constexpr uint64_t AlignUp(uint64_t value, uint64_t alignment) {
  return AlignDown(value + alignment - 1, alignment);
}
constexpr bool IsAligned(uint64_t value, uint64_t alignment) {
  return AlignDown(value, alignment) == value;
}

template <typename T>
  requires std::is_trivially_copyable_v<T>
std::span<const std::byte> BytesOf(const T& object) {
  return std::as_bytes(std::span(&object, 1));
}

template <typename T>
  requires std::is_trivially_copyable_v<T>
std::span<std::byte> WritableBytesOf(T& object) {
  return std::as_writable_bytes(std::span(&object, 1));
}

}  // namespace kvmcore
