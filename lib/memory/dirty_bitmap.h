// The pages of one slot that the host has written, a bit for each host page. Thread-safe.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <vector>

#include "base/bits.h"

namespace kvmcore {

class DirtyBitmap {
 public:
  explicit DirtyBitmap(uint64_t bytes) : words_(DivideUp(bytes >> page_shift_, 64)) {}

  // Call it after the write, so that whoever takes the bit also sees the data. `size` is not 0.
  void Mark(uint64_t offset, uint64_t size) {
    const uint64_t last = (offset + size - 1) >> page_shift_;
    for (uint64_t page = offset >> page_shift_; page <= last; page = (page | 63) + 1) {
      const uint64_t through = std::min(last, page | 63);
      const uint64_t bits = (~uint64_t{0} >> (63 - (through - page))) << (page % 64);
      words_[page / 64].fetch_or(bits, std::memory_order_release);
    }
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
