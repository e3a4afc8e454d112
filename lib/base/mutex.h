// `std::mutex` with Clang's thread-safety annotations. (Debian's `absl::Mutex` is not built for
// ThreadSanitizer, which then reports false races.)
#pragma once

#include <condition_variable>
#include <mutex>

#include <absl/base/thread_annotations.h>

namespace kvmcore {

class ABSL_LOCKABLE Mutex {
 private:
  friend class MutexLock;
  friend class Condition;
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex.mutex_) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

 private:
  std::scoped_lock<std::mutex> lock_;
};

class Condition {
 public:
  // May return spuriously: call it in a loop.
  void Wait(Mutex& mutex) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    condition_.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions)
    lock.release();
  }
  // The same, but false once the deadline has passed.
  bool WaitUntil(Mutex& mutex, std::chrono::steady_clock::time_point deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    // NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions)
    const std::cv_status status = condition_.wait_until(lock, deadline);
    lock.release();
    return status == std::cv_status::no_timeout;
  }

  void NotifyOne() { condition_.notify_one(); }
  void NotifyAll() { condition_.notify_all(); }

 private:
  std::condition_variable condition_;
};

}  // namespace kvmcore
