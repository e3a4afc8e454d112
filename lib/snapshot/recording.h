// Keeps time for the restore that adds to a working set. Only the time in which its guest runs
// counts. Thread-safe.
#pragma once

#include <chrono>
#include <functional>
#include <thread>

#include "snapshot/working_set.h"

namespace kvmcore::snapshot {

class Recording {
 public:
  // For a guest whose needs do not all show as faults. Both are called on the recording's thread.
  struct Watcher {
    std::function<void()> look = {};  // Often at first, and then less and less.
    std::function<void()> stop = {};
  };

  // `working_set` has begun to record, and outlives this.
  Recording(WorkingSet& working_set, std::chrono::milliseconds time, Watcher watcher)
      : working_set_(working_set), time_(time), watcher_(std::move(watcher)) {}
  ~Recording();

  void SetRunning(bool running);

 private:
  using Clock = std::chrono::steady_clock;

  void Run();
  // False if this is destroyed first.
  bool AwaitRunningTime(Clock::duration time);

  WorkingSet& working_set_;
  const std::chrono::milliseconds time_;
  const Watcher watcher_;

  Mutex mutex_;
  Condition changed_;
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::snapshot
