// What an event loop is to wait for next. It is filled afresh before each wait. For one thread.
#pragma once

#include <chrono>
#include <functional>

namespace kvmcore {

class Poller {
 public:
  // `events` and the callback's argument are those of poll(2).
  virtual void Add(int fd, int events, std::function<void(int)> on_ready) = 0;
  // Ends the wait after this long, even if nothing is ready.
  virtual void WakeWithin(std::chrono::milliseconds time) = 0;

 protected:
  ~Poller() = default;
};

}  // namespace kvmcore
