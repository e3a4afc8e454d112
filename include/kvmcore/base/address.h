// Addresses that do not convert into one another by accident. Plain values.
#pragma once

#include <compare>
#include <cstdint>

namespace kvmcore {

// A position on one scale. Adding a distance gives a position; subtracting two gives a distance.
template <typename Scale>
class Position {
 public:
  constexpr Position() = default;
  constexpr explicit Position(uint64_t value) : value_(value) {}

  constexpr uint64_t value() const { return value_; }

  constexpr Position operator+(uint64_t distance) const { return Position(value_ + distance); }
  constexpr Position operator-(uint64_t distance) const { return Position(value_ - distance); }
  constexpr uint64_t operator-(Position other) const { return value_ - other.value_; }
  constexpr auto operator<=>(const Position&) const = default;

 private:
  uint64_t value_ = 0;
};

using GuestAddress = Position<struct GuestPhysicalBytes>;
using HostAddress = Position<struct HostVirtualBytes>;
// A guest frame number. Frames are 4 KiB whatever the host's page size.
using Gfn = Position<struct GuestFrames>;

inline constexpr uint64_t kFrameSize = 4096;

// The frame that holds an address, the first address of a frame, and a pointer as an address.
constexpr Gfn FrameOf(GuestAddress address) { return Gfn(address.value() / kFrameSize); }
constexpr GuestAddress AddressOf(Gfn gfn) { return GuestAddress(gfn.value() * kFrameSize); }
inline HostAddress AddressOf(const void* pointer) {
  return HostAddress(reinterpret_cast<uintptr_t>(pointer));
}

// The `size` bytes from `start`.
template <typename Address>
struct Range {
  Address start;
  uint64_t size = 0;

  constexpr Address end() const { return start + size; }  // Just past the last byte.
  constexpr bool Contains(Address address) const { return address - start < size; }
  constexpr bool Overlaps(Range other) const {
    return size != 0 && other.size != 0 && (Contains(other.start) || other.Contains(start));
  }
  constexpr bool operator==(const Range&) const = default;
};

using GuestRange = Range<GuestAddress>;
using HostRange = Range<HostAddress>;

}  // namespace kvmcore
