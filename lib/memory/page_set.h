// One tracker's dirty pages: a sparse bitmap by guest address, which therefore outlives slots.
// Thread-compatible.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "kvmcore/base/address.h"
#include "memory/sparse_bits.h"

namespace kvmcore {

class PageSet {
 public:
  void Add(GuestRange range) {
    frames_.Add(FrameOf(range.start).value(), FrameOf(range.end() - 1).value());
  }

  // Empties the set, and returns what it held as sorted runs.
  std::vector<GuestRange> Take() {
    std::vector<GuestRange> runs;
    std::exchange(frames_, {}).VisitRuns([&](uint64_t first, uint64_t count) {
      const GuestAddress start = AddressOf(Gfn(first));
      if (runs.empty() || runs.back().end() != start) runs.push_back({start, 0});
      runs.back().size += count * kFrameSize;
    });
    return runs;
  }

 private:
  SparseBits frames_;
};

}  // namespace kvmcore
