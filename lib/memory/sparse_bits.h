// A set of numbers, which takes memory only for the stretches that have some. Thread-compatible.
#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "memory/bit_runs.h"

namespace kvmcore {

class SparseBits {
 public:
  void Add(uint64_t first, uint64_t last) {
    ForEachWordOfRun(first, last, [&](uint64_t word, uint64_t mask) {
      chunks_[word / kWords][word % kWords] |= mask;
    });
  }

  // Calls `visit(first, count)` in order. Runs that it is given may adjoin.
  template <typename Visitor>
  void VisitRuns(const Visitor& visit) const {
    for (const auto& chunk : chunks_) {
      const uint64_t start = chunk.first * kWords * 64;
      ForEachRun(chunk.second,
                 [&](uint64_t first, uint64_t count) { visit(start + first, count); });
    }
  }

 private:
  static constexpr size_t kWords = 64;

  std::map<uint64_t, std::array<uint64_t, kWords>> chunks_;
};

}  // namespace kvmcore
