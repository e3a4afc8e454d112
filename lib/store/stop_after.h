// Requests a stop after some time, unless it is destroyed first.
#pragma once

#include "base/thread.h"

namespace kvmcore::store {

class StopAfter {
 public:
  // For the last requests of something that is ending, which should not keep it long.
  static constexpr std::chrono::seconds kGrace{1};

  explicit StopAfter(const std::stop_source& source) {
    const auto count_down = [source = source](const std::stop_token& destroyed) mutable {
      if (SleepUnlessStopped(kGrace, destroyed)) source.request_stop();
    };
    timer_ = StartStoppableThread("store", count_down);
    if (!timer_.ok()) source.request_stop();
  }

 private:
  absl::StatusOr<std::jthread> timer_;
};

}  // namespace kvmcore::store
