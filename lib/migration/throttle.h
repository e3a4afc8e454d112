// Slows a guest, by holding its vCPUs for a part of every 10 ms. For one thread.
#pragma once

#include <chrono>
#include <functional>
#include <thread>

#include "base/status.h"
#include "base/thread.h"

namespace kvmcore::migration {

class Throttle {
 public:
  // Neither of the two may wait.
  Throttle(std::function<void()> hold, std::function<void()> release)
      : hold_(std::move(hold)), release_(std::move(release)) {}

  // The guest runs for that share of the time, until the next call or our end.
  absl::Status Set(uint32_t percent) {
    if (std::exchange(percent_, percent) == percent) return absl::OkStatus();
    thread_ = {};
    if (percent == 100) return absl::OkStatus();
    const auto alternate = std::bind_front(&Throttle::Alternate, this, kPeriod * percent / 100);
    ASSIGN_OR_RETURN(thread_, StartStoppableThread("throttle", alternate));
    return absl::OkStatus();
  }

 private:
  static constexpr std::chrono::microseconds kPeriod{10'000};

  void Alternate(std::chrono::microseconds running, const std::stop_token& stop) const {
    do {
      hold_();
      SleepUnlessStopped(kPeriod - running, stop);
      release_();
    } while (SleepUnlessStopped(running, stop));
  }

  const std::function<void()> hold_;
  const std::function<void()> release_;
  uint32_t percent_ = 100;
  std::jthread thread_;
};

}  // namespace kvmcore::migration
