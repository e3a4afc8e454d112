// One redistributor's pending LPIs, which are set without a lock and taken in order of priority.
// An LPI's index is its INTID less `kFirstLpi`.
//
// Invariants:
// (1) `pending_` is the truth.
// (2) `best_[w]` is the best rank among the pending LPIs of word w, unless w is marked in `fresh_`.
//     Whoever changes a word or its ranks marks it afterwards, and the taker unmarks before it
//     looks.
// (3) All atomics are sequentially consistent. So of a signal and a taker that is going to sleep,
//     at least one sees the other; and a signal that merges is ordered before the taking.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>

#include "base/bits.h"
#include "base/mutex.h"
#include "kvmcore/its/lpi_sink.h"

namespace kvmcore {

class PendingLpis {
 public:
  static constexpr size_t kWords = kLpiCount / 64;

  PendingLpis();

  // These take no lock. `Set` returns the bits that were set already.
  uint64_t Set(size_t word, uint64_t bits) {
    // Looking first leaves the line shared when a signal only merges.
    if ((pending_[word].load() & bits) == bits) return bits;
    const uint64_t merged = pending_[word].fetch_or(bits) & bits;
    MarkFresh(word);
    return merged;
  }
  // Returns those that were set.
  uint64_t Clear(size_t word, uint64_t bits);
  uint64_t Get(size_t word) const { return pending_[word]; }
  void Wait();
  void Wake();

  // Takes bytes of the guest's property table, from that of LPI `first`.
  void Configure(uint32_t first, std::span<const uint8_t> properties);
  std::optional<uint32_t> Take(uint8_t priority_mask);

 private:
  static constexpr size_t kGroups = kWords / 64;
  static constexpr uint8_t kNever =
      0xff;  // The rank of a disabled LPI; others have their priority.
  enum Sleep : uint32_t { kAwake, kAsleep, kWoken };  // NOLINT(performance-enum-size): a futex.

  void MarkFresh(size_t word);
  void Rerank(size_t word) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::span<const uint8_t, 64> BestOf(size_t group) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return std::span<const uint8_t, 64>(&best_[group * 64], 64);
  }

  alignas(kFalseSharingRange) std::array<std::atomic<uint64_t>, kWords> pending_{};
  alignas(kFalseSharingRange) std::array<std::atomic<uint64_t>, kGroups> fresh_{};
  alignas(kFalseSharingRange) std::atomic<Sleep> sleep_ = kAwake;

  alignas(kFalseSharingRange) Mutex mutex_;
  std::array<uint8_t, kLpiCount> ranks_ ABSL_GUARDED_BY(mutex_);
  std::array<uint8_t, kWords> best_ ABSL_GUARDED_BY(mutex_);
  std::array<uint8_t, kGroups> group_best_ ABSL_GUARDED_BY(mutex_);  // Of each 64 of `best_`.
};

}  // namespace kvmcore
