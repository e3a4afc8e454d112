// Times the waits for pages. Thread-compatible.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <utility>

#include "kvmcore/paging/stats.h"

namespace kvmcore {

class FaultClock {
 public:
  using Time = std::chrono::steady_clock::time_point;

  Time Begin() {
    const Time now = Time::clock::now();
    if (waiting_++ == 0) counted_until_ = now;
    return now;
  }

  // Brings `stats` up to date, and returns the time now.
  Time End(Time began, PagerStats& stats) {
    const Time now = Time::clock::now();
    --waiting_;
    stalled_ += now - std::exchange(counted_until_, now);
    stats.stalled_microseconds = Microseconds(stalled_);
    auto& histogram = stats.fault_latency;
    ++histogram[std::min<size_t>(std::bit_width(Microseconds(now - began)), histogram.size() - 1)];
    return now;
  }

  // As in `PagerStats`, with the waits that have not ended.
  uint64_t stalled_microseconds() const {
    if (waiting_ == 0) return Microseconds(stalled_);
    return Microseconds(stalled_ + (Time::clock::now() - counted_until_));
  }

 private:
  static uint64_t Microseconds(Time::duration time) { return time / std::chrono::microseconds(1); }

  size_t waiting_ = 0;
  Time counted_until_;
  Time::duration stalled_{};
};

}  // namespace kvmcore
