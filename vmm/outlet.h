// Standard output or standard error, which a reader may leave unread for ever. Thread-safe.
//
// What the reader does not take at once waits in a buffer. When that is full, a writer waits for a
// reader that is slow, but output is dropped for one that has stopped.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>

namespace vmm {

class Outlet {
 public:
  static constexpr size_t kCapacity = 1 << 20;
  // A reader that takes nothing for this long has stopped.
  static constexpr std::chrono::milliseconds kPatience{500};

  // `on_error` is called once, if a write fails. All later output is discarded.
  explicit Outlet(int fd, std::function<void()> on_error = {})
      : fd_(fd), on_error_(std::move(on_error)) {}

  void Write(std::string_view bytes);
  // Waits until the reader has everything or, after `Hurry`, until `kPatience` has passed.
  void Drain();
  void Hurry();

  uint64_t dropped() const;  // In bytes.
  int error() const;         // An error number, or 0.

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  size_t WriteWithoutWaiting(std::string_view bytes);
  void WriteBacklog(const std::stop_token& stop);

  const int fd_;
  const std::function<void()> on_error_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<char> backlog_;
  Clock::time_point last_taken_;
  Clock::time_point drain_deadline_ = Clock::time_point::max();
  uint64_t dropped_ = 0;
  int error_ = 0;
  std::jthread writer_;  // From the first backlog on.
};

}  // namespace vmm
