// One tracker's dirty pages: a sparse bitmap by guest address, which therefore outlives slots.
// Thread-compatible.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "kvmcore/base/address.h"
#include "memory/bit_runs.h"

namespace kvmcore {

class PageSet {
 public:
  void Add(GuestRange range) {
    ForEachWordOfRun(
        FrameOf(range.start).value(), FrameOf(range.end() - 1).value(),
        [&](uint64_t word, uint64_t mask) { chunks_[word / kWords][word % kWords] |= mask; });
  }

  // Empties the set, and returns what it held as sorted runs.
  std::vector<GuestRange> Take() {
    std::vector<GuestRange> runs;
    for (const auto& chunk : std::exchange(chunks_, {})) {
      ForEachRun(chunk.second, [&](uint64_t first, uint64_t count) {
        const GuestAddress start = AddressOf(Gfn(chunk.first * kWords * 64 + first));
        if (runs.empty() || runs.back().end() != start) runs.push_back({start, 0});
        runs.back().size += count * kFrameSize;
      });
    }
    return runs;
  }

 private:
  static constexpr size_t kWords = 64;

  std::map<uint64_t, std::array<uint64_t, kWords>> chunks_;
};

}  // namespace kvmcore
