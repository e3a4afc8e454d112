#include "devices/block/block_set.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/bits.h"
#include "memory/bit_runs.h"

namespace kvmcore {

uint64_t BlockSet::SizeOfBits(uint64_t disk_size) {
  return std::max<uint64_t>(DivideUp(disk_size, kSpanOfAPage), 1) * kPageSize;
}

absl::StatusOr<BlockSet> BlockSet::Create(uint64_t disk_size) {
  const uint64_t size = SizeOfBits(disk_size);
  ASSIGN_OR_RETURN(Mapping bits, Mapping::Create(AlignUp(size, HostPageSize()), HostPageSize(),
                                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
  return BlockSet(std::move(bits), size);
}

void BlockSet::Add(Extent extent) {
  if (extent.size == 0) return;
  ForEachWordOfRun(
      extent.offset / kDiskBlockSize, (extent.end() - 1) / kDiskBlockSize,
      [this](uint64_t index, uint64_t mask) { std::atomic_ref(words()[index]) |= mask; });
}

bool BlockSet::Has(uint64_t offset) const {
  const uint64_t block = offset / kDiskBlockSize;
  return HasBit(std::atomic_ref(words()[block / 64]).load(), block % 64);
}

BlockSet::Run BlockSet::FirstRunOf(Extent extent) const {
  const bool has_first = Has(extent.offset);
  uint64_t end = AlignDown(extent.offset, kDiskBlockSize) + kDiskBlockSize;
  while (end < extent.end() && Has(end) == has_first) end += kDiskBlockSize;
  return {.size = std::min(end, extent.end()) - extent.offset, .is_in = has_first};
}

std::vector<Extent> BlockSet::Extents() const {
  std::vector<Extent> extents;
  for (size_t index = 0; index < words().size(); ++index) {
    const uint64_t word = std::atomic_ref(words()[index]).load();
    ForEachRun({&word, 1}, [&](uint64_t bit, uint64_t count) {
      Extend(extents,
             {.offset = (index * 64 + bit) * kDiskBlockSize, .size = count * kDiskBlockSize});
    });
  }
  return extents;
}

}  // namespace kvmcore
