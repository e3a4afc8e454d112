// One turn of an event loop.
#pragma once

#include <poll.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include <climits>

#include "base/lingering.h"
#include "kvmcore/base/poller.h"

namespace kvmcore {

class PollSet final : public Poller {
 public:
  void Add(int fd, int events, std::function<void(int)> on_ready) override {
    fds_.push_back({fd, static_cast<int16_t>(events), 0});
    callbacks_.push_back(std::move(on_ready));
  }

  void WakeWithin(std::chrono::milliseconds time) override {
    const int wanted = static_cast<int>(std::clamp<int64_t>(time.count(), 0, INT_MAX));
    timeout_ = timeout_ < 0 ? wanted : std::min(timeout_, wanted);
  }

  // Waits, calls back in the order of adding, and empties the set.
  void Wait() {
    Poll(timeout_);
    CallBack();
  }

  // The same, for a thread that may wait awake.
  void Wait(Lingering& lingering) {
    if (timeout_ == 0) {
      Poll(0);
    } else if (!lingering.Await([this] { return Poll(0); })) {
      lingering.Sleep([this] { Poll(timeout_); });
    }
    CallBack();
  }

 private:
  bool Poll(int timeout_ms) { return poll(fds_.data(), fds_.size(), timeout_ms) > 0; }

  void CallBack() {
    for (size_t i = 0; i < fds_.size(); ++i) {
      if (fds_[i].revents != 0) callbacks_[i](fds_[i].revents);
    }
    fds_.clear();
    callbacks_.clear();
    timeout_ = -1;
  }

  std::vector<pollfd> fds_;
  std::vector<std::function<void(int)>> callbacks_;
  int timeout_ = -1;
};

}  // namespace kvmcore
