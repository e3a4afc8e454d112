// Keeps a guest from filling the operator's log, and yet lets a warning through on any later day.
// Thread-compatible.
#pragma once

#include <algorithm>
#include <chrono>
#include <string>

namespace vmm {

class WarningRation {
 public:
  using Clock = std::chrono::steady_clock;

  // Whether it may be printed now.
  bool Take(const std::string& warning, Clock::time_point now) {
    const bool was_just_printed = warning == latest_ && now - latest_time_ < kTimeBetweenRepeats;
    if (was_just_printed) return false;
    const Clock::time_point whole_after_this = std::max(whole_again_, now) + kTimeToRegainOne;
    if (whole_after_this - now > kAtOnce * kTimeToRegainOne) return false;

    whole_again_ = whole_after_this;
    latest_ = warning;
    latest_time_ = now;
    return true;
  }

 private:
  static constexpr int kAtOnce = 20;
  static constexpr std::chrono::seconds kTimeToRegainOne{30};
  static constexpr std::chrono::minutes kTimeBetweenRepeats{1};

  Clock::time_point whole_again_;  // When the ration will be whole, if nothing more is taken.
  std::string latest_;
  Clock::time_point latest_time_;
};

}  // namespace vmm
