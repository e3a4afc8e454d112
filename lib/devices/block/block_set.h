// A set of a disk's blocks, which only grows. It takes a bit for each block, and memory only for
// the parts of the disk that have some. Thread-safe.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "base/mapping.h"
#include "devices/block/backend.h"

namespace kvmcore {

class BlockSet {
 public:
  // How much of a disk one page of the bits covers.
  static constexpr uint64_t kPageSize = 4096;
  static constexpr uint64_t kSpanOfAPage = kPageSize * 8 * kDiskBlockSize;

  static absl::StatusOr<BlockSet> Create(uint64_t disk_size);
  static uint64_t SizeOfBits(uint64_t disk_size);

  // Each of these takes every block that its range touches.
  void Add(Extent extent);
  bool Has(uint64_t offset) const;
  // The most bytes from the start of `extent` that are all in the set, or all out of it.
  struct Run {
    uint64_t size;
    bool is_in;
  };
  Run FirstRunOf(Extent extent) const;
  bool HasAll(Extent extent) const {
    const Run run = FirstRunOf(extent);
    return run.is_in && run.size == extent.size;
  }

  std::vector<Extent> Extents() const;
  // For while nothing is being added. The lowest bit of the first byte is for the first block.
  std::span<std::byte> bits() const { return {bits_.data(), size_}; }

 private:
  BlockSet(Mapping bits, uint64_t size) : bits_(std::move(bits)), size_(size) {}

  std::span<uint64_t> words() const {
    return {reinterpret_cast<uint64_t*>(bits_.data()), size_ / sizeof(uint64_t)};
  }

  Mapping bits_;
  uint64_t size_;
};

}  // namespace kvmcore
