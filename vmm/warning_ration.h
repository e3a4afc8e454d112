// Keeps a guest from filling the operator's log, and yet lets a warning through on any later day.
// Thread-compatible.
#pragma once

#include <algorithm>
#include <chrono>

namespace vmm {

class WarningRation {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr int kAtOnce = 20;
  static constexpr std::chrono::seconds kTimeToRegainOne{30};

  // Whether one may be printed now.
  bool Take(Clock::time_point now) {
    const Clock::time_point whole_after_this = std::max(whole_again_, now) + kTimeToRegainOne;
    if (whole_after_this - now > kAtOnce * kTimeToRegainOne) return false;
    whole_again_ = whole_after_this;
    return true;
  }

 private:
  Clock::time_point whole_again_;
};

}  // namespace vmm
