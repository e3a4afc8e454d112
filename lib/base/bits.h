// Alignment, and objects and numbers seen as bytes.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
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

template <typename T>
std::string StringOf(const T& object) {
  return {reinterpret_cast<const char*>(BytesOf(object).data()), sizeof(object)};
}

// Of up to eight bytes.
constexpr uint64_t LoadLittleEndian(std::span<const std::byte> bytes) {
  uint64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | std::to_integer<uint8_t>(bytes[i]);
  return value;
}
constexpr void StoreLittleEndian(uint64_t value, std::span<std::byte> bytes) {
  for (std::byte& byte : bytes) {
    byte = static_cast<std::byte>(value);
    value >>= 8;
  }
}

constexpr bool HasBit(uint64_t word, size_t number) { return (word >> number & 1) != 0; }

constexpr uint64_t Bits(std::initializer_list<int> numbers) {
  uint64_t mask = 0;
  for (const int number : numbers) mask |= uint64_t{1} << number;
  return mask;
}

}  // namespace kvmcore
