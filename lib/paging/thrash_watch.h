// Tells when a guest spends much of its time waiting for pages that make way for each other.
// Thread-compatible.
#pragma once

#include "paging/fault_clock.h"

namespace kvmcore {

class ThrashWatch {
 public:
  // Call it whenever a wait ends. It is true at most once.
  bool HasBegun(FaultClock::Time now, const PagerStats& stats) {
    if (has_told_ || now - last_.time < kPeriod) return false;
    const Sample sample = {.time = now,
                           .stalled_microseconds = stats.stalled_microseconds,
                           .loaded = stats.loaded,
                           .evicted = stats.evicted};
    const std::chrono::microseconds stalled(sample.stalled_microseconds -
                                            last_.stalled_microseconds);
    const uint64_t replaced =
        std::min(sample.loaded - last_.loaded, sample.evicted - last_.evicted);
    has_told_ = replaced >= kMinPagesReplaced && stalled * 3 >= now - last_.time;
    last_ = sample;
    return has_told_;
  }

 private:
  static constexpr std::chrono::seconds kPeriod{5};
  static constexpr uint64_t kMinPagesReplaced = 256;

  struct Sample {
    FaultClock::Time time = FaultClock::Time::clock::now();
    uint64_t stalled_microseconds = 0;
    uint64_t loaded = 0;
    uint64_t evicted = 0;
  };

  Sample last_;
  bool has_told_ = false;
};

}  // namespace kvmcore
