// Runs of bytes in a file or a memory. A list of them is sorted, and none overlaps another.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace kvmcore {

struct Extent {
  uint64_t offset;
  uint64_t size;

  uint64_t end() const { return offset + size; }
  bool operator==(const Extent&) const = default;
};

inline uint64_t TotalSize(std::span<const Extent> extents) {
  uint64_t size = 0;
  for (const Extent& extent : extents) size += extent.size;
  return size;
}

// The smallest extent around this one whose ends are multiples of `alignment`.
Extent Widen(Extent extent, uint64_t alignment);

// Adds to a list an extent that begins no sooner than its last.
void Extend(std::vector<Extent>& extents, Extent next);

// Makes a list of extents that are in any order, and may overlap.
std::vector<Extent> Coalesce(std::vector<Extent> extents);

// The bytes that lie in either list, and those that lie in both.
std::vector<Extent> Union(std::vector<Extent> one, std::span<const Extent> other);
std::vector<Extent> Intersection(std::span<const Extent> one, std::span<const Extent> other);

// The parts of the first `size` bytes that lie in none of `extents`.
std::vector<Extent> Complement(std::span<const Extent> extents, uint64_t size);

// The parts of a file that are not holes, widened to multiples of `alignment`.
std::vector<Extent> DataExtents(int fd, uint64_t alignment);

}  // namespace kvmcore
