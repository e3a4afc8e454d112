// Threads for calls that block. Up to a limit, one starts whenever a job finds none idle, so no job
// waits for another. One that has been idle for a second ends. Thread-safe.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include <absl/status/status.h>

#include "base/mutex.h"

namespace kvmcore {

class WorkerPool {
 public:
  struct Job {
    std::function<void()> work;
    std::function<void()> then = {};  // Must be brief: the worker already counts as idle.
  };

  explicit WorkerPool(size_t max_threads) : max_threads_(max_threads) {}
  // Finishes the jobs first.
  ~WorkerPool();

  // Fails only if there is no thread at all and none can be started.
  absl::Status Run(Job job);

 private:
  void Work();
  // Nothing if this thread is to end.
  std::optional<Job> AwaitJob();
  void Retire() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t max_threads_;
  Mutex mutex_;
  Condition wanted_;
  std::deque<Job> jobs_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  // These are last, and so are joined first.
  std::jthread retired_ ABSL_GUARDED_BY(mutex_);  // The latest to end. It cannot join itself.
  std::vector<std::jthread> threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore
