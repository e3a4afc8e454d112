// Remembers that a memory's contents can no longer be trusted. Thread-safe.
#pragma once

#include <atomic>
#include <mutex>

#include <absl/status/status.h>

namespace kvmcore {

class FailureLatch {
 public:
  // The first error stands.
  void Set(const absl::Status& error) {
    std::call_once(once_, [&] {
      error_ = error;
      failed_.store(true, std::memory_order_release);
    });
  }

  // Call it after an access. A fault is released only after the latch is set, so if the answer is
  // OK the bytes were right.
  absl::Status Check() const {
    std::atomic_thread_fence(std::memory_order_acquire);
    return failed_.load(std::memory_order_acquire) ? error_ : absl::OkStatus();
  }

 private:
  std::atomic<bool> failed_ = false;
  absl::Status error_;
  std::once_flag once_;
};

}  // namespace kvmcore
