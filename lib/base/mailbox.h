// Hands work to the one thread that polls `fd()`.
#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <functional>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "kvmcore/base/fd.h"

namespace kvmcore {

class Mailbox {
 public:
  // Negative if the descriptor could not be made.
  int fd() const { return event_.get(); }

  // From any thread.
  void Post(std::function<void()> task) {
    bool was_empty = false;
    {
      const MutexLock lock(mutex_);
      was_empty = !has_mail_.exchange(true);
      tasks_.push_back(std::move(task));
    }
    if (was_empty) eventfd_write(fd(), 1);
  }

  // Cheaper than polling `fd()`.
  bool has_mail() const { return has_mail_; }

  // Runs what has been posted, in order.
  void Drain() {
    eventfd_t ignored = 0;
    eventfd_read(fd(), &ignored);
    std::vector<std::function<void()>> tasks;
    {
      const MutexLock lock(mutex_);
      tasks.swap(tasks_);
      has_mail_ = false;
    }
    for (const std::function<void()>& task : tasks) task();
  }

 private:
  const Fd event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<bool> has_mail_ = false;
  Mutex mutex_;
  std::vector<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore
