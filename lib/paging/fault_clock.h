// Times the waits for pages. Thread-compatible.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>

#include "kvmcore/paging/stats.h"

namespace kvmcore {

class FaultClock {
 public:
  using Time = std::chrono::steady_clock::time_point;

  Time Begin() {
    const Time now = Time::clock::now();
    if (waiting_++ == 0) stalled_since_ = now;
    return now;
  }

  // Returns the time now.
  Time End(Time began, PagerStats& stats) {
    const Time now = Time::clock::now();
    if (--waiting_ == 0) stalled_ += now - stalled_since_;
    auto& histogram = stats.fault_latency;
    ++histogram[std::min<size_t>(std::bit_width(Microseconds(now - began)), histogram.size() - 1)];
    return now;
  }

  // As in `PagerStats`.
  uint64_t stalled_microseconds() const {
    if (waiting_ == 0) return Microseconds(stalled_);
    return Microseconds(stalled_ + (Time::clock::now() - stalled_since_));
  }

 private:
  static uint64_t Microseconds(Time::duration time) { return time / std::chrono::microseconds(1); }

  size_t waiting_ = 0;
  Time stalled_since_;
  Time::duration stalled_{};
};

}  // namespace kvmcore
