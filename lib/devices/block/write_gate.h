// Lets any number of writes go on at once, or one copy-up alone. Unlike a shared lock, it can be
// entered many times by one thread, as one does that hands its writes to io_uring. Thread-safe.
#pragma once

#include <cstddef>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "base/mutex.h"

namespace kvmcore {

class WriteGate {
 public:
  bool TryEnter() {
    const MutexLock lock(mutex_);
    if (!is_closed_) ++inside_;
    return !is_closed_;
  }

  void Enter() {
    const MutexLock lock(mutex_);
    while (is_closed_) changed_.Wait(mutex_);
    ++inside_;
  }

  void Leave() {
    const MutexLock lock(mutex_);
    if (--inside_ == 0 && is_closed_) changed_.NotifyAll();
  }

  absl::Status RunAlone(absl::FunctionRef<absl::Status()> task) {
    {
      const MutexLock lock(mutex_);
      while (is_closed_) changed_.Wait(mutex_);
      is_closed_ = true;
      while (inside_ != 0) changed_.Wait(mutex_);
    }
    absl::Status status = task();
    const MutexLock lock(mutex_);
    is_closed_ = false;
    changed_.NotifyAll();
    return status;
  }

 private:
  Mutex mutex_;
  Condition changed_;
  size_t inside_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace kvmcore
