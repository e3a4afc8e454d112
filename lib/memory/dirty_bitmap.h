// The pages of one slot that the host has written, a bit for each host page. Thread-safe.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <vector>

#include "base/bits.h"
#include "memory/bit_runs.h"

namespace kvmcore {

class DirtyBitmap {
 public:
  explicit DirtyBitmap(uint64_t bytes) : words_(DivideUp(bytes >> page_shift_, 64)) {}

  // Call it after the write, so that whoever takes the bit also sees the data. `size` is not 0.
  void Mark(uint64_t offset, uint64_t size) {
    ForEachWordOfRun(offset >> page_shift_, (offset + size - 1) >> page_shift_,
                     [&](uint64_t word, uint64_t mask) {
                       words_[word].fetch_or(mask, std::memory_order_release);
                     });
  }

  std::vector<uint64_t> Take() {
    std::vector<uint64_t> taken(words_.size());
    for (size_t i = 0; i < words_.size(); ++i) {
      if (words_[i].load(std::memory_order_relaxed) == 0) continue;
      taken[i] = words_[i].exchange(0, std::memory_order_acquire);
    }
    return taken;
  }

 private:
  const int page_shift_ = std::countr_zero(HostPageSize());
  std::vector<std::atomic<uint64_t>> words_;
};

}  // namespace kvmcore
