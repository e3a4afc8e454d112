// The last resort of a `vmm` that has been told to stop, and is in something that cannot be
// cancelled: a read from a dead file server, or the loading of a huge guest. Thread-safe.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace vmm {

class Deadline {
 public:
  static constexpr std::chrono::milliseconds kTime{1500};

  explicit Deadline(std::function<void()> on_expiry) : on_expiry_(std::move(on_expiry)) {}

  // `on_expiry` is called `kTime` after the first call, unless this is destroyed sooner.
  void Arm() {
    std::call_once(armed_,
                   [this] { timer_ = std::jthread(std::bind_front(&Deadline::Wait, this)); });
  }

 private:
  void Wait(const std::stop_token& cancel) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, cancel, kTime, [] { return false; });
    if (!cancel.stop_requested()) on_expiry_();
  }

  const std::function<void()> on_expiry_;
  std::once_flag armed_;
  std::jthread timer_;
};

}  // namespace vmm
