#include "base/extent.h"

#include <unistd.h>

#include <algorithm>

#include "base/bits.h"

namespace kvmcore {

Extent Widen(Extent extent, uint64_t alignment) {
  const uint64_t start = AlignDown(extent.offset, alignment);
  return {.offset = start, .size = AlignUp(extent.end(), alignment) - start};
}

void Extend(std::vector<Extent>& extents, Extent next) {
  if (extents.empty() || extents.back().end() < next.offset) {
    extents.push_back(next);
    return;
  }
  Extent& last = extents.back();
  last.size = std::max(last.end(), next.end()) - last.offset;
}

std::vector<Extent> Coalesce(std::vector<Extent> extents) {
  std::ranges::sort(extents, {}, &Extent::offset);
  std::vector<Extent> joined;
  for (const Extent& extent : extents) Extend(joined, extent);
  return joined;
}

std::vector<Extent> Union(std::vector<Extent> one, std::span<const Extent> other) {
  one.insert(one.end(), other.begin(), other.end());
  return Coalesce(std::move(one));
}

std::vector<Extent> Intersection(std::span<const Extent> one, std::span<const Extent> other) {
  std::vector<Extent> both;
  while (!one.empty() && !other.empty()) {
    const uint64_t start = std::max(one[0].offset, other[0].offset);
    const uint64_t end = std::min(one[0].end(), other[0].end());
    if (start < end) both.push_back({start, end - start});
    std::span<const Extent>& ends_first = one[0].end() == end ? one : other;
    ends_first = ends_first.subspan(1);
  }
  return both;
}

std::vector<Extent> Complement(std::span<const Extent> extents, uint64_t size) {
  std::vector<Extent> gaps;
  uint64_t start = 0;
  for (const Extent& extent : extents) {
    if (extent.offset > start) gaps.push_back({start, extent.offset - start});
    start = extent.end();
  }
  if (size > start) gaps.push_back({start, size - start});
  return gaps;
}

std::vector<Extent> DataExtents(int fd, uint64_t alignment) {
  std::vector<Extent> extents;
  for (off_t data = lseek(fd, 0, SEEK_DATA); data >= 0;) {
    const off_t hole = lseek(fd, data, SEEK_HOLE);
    if (hole < 0) break;
    const uint64_t start = AlignDown(data, alignment);
    extents.push_back({start, AlignUp(hole, alignment) - start});
    data = lseek(fd, hole, SEEK_DATA);
  }
  return Coalesce(std::move(extents));
}

}  // namespace kvmcore
