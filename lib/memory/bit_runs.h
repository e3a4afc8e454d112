// Runs of bits in an array of 64-bit words, lowest bit first.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

namespace kvmcore {

// Calls `visit(word index, mask)` for the words that hold bits `first` to `last`.
template <typename Visitor>
void ForEachWordOfRun(uint64_t first, uint64_t last, const Visitor& visit) {
  for (uint64_t bit = first; bit <= last; bit = (bit | 63) + 1) {
    const uint64_t through = std::min(last, bit | 63);
    visit(bit / 64, (~uint64_t{0} >> (63 - (through - bit))) << (bit % 64));
  }
}

// Calls `visit(first, count)` for the runs of set bits, which it cuts at the ends of words.
template <typename Visitor>
void ForEachRun(std::span<const uint64_t> words, const Visitor& visit) {
  for (size_t i = 0; i < words.size(); ++i) {
    for (uint64_t word = words[i]; word != 0;) {
      const uint64_t first = std::countr_zero(word);
      visit(i * 64 + first, static_cast<uint64_t>(std::countr_one(word >> first)));
      word &= word + (uint64_t{1} << first);  // The carry clears the run.
    }
  }
}

}  // namespace kvmcore
