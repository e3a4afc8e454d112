// Hands work to the one thread that polls `fd()`.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "base/event.h"
#include "base/mutex.h"

namespace kvmcore {

class Mailbox {
 public:
  absl::Status status() const { return event_.status(); }
  int fd() const { return event_.fd(); }

  // From any thread.
  void Post(std::function<void()> task) {
    bool was_empty = false;
    {
      const MutexLock lock(mutex_);
      was_empty = !has_mail_.exchange(true);
      tasks_.push_back(std::move(task));
    }
    if (was_empty) event_.Signal();
  }

  // From any thread: runs `task` on `owner`, the one that drains the mailbox, and waits for it.
  void Call(const std::jthread& owner, const std::function<void()>& task) {
    if (std::this_thread::get_id() == owner.get_id()) {
      task();
      return;
    }
    const auto call = std::make_shared<std::packaged_task<void()>>(task);
    const std::future<void> ended = call->get_future();
    Post([call] { (*call)(); });
    ended.wait();
  }

  // Cheaper than polling `fd()`.
  bool has_mail() const { return has_mail_; }

  // Runs what has been posted, in order.
  void Drain() {
    event_.Clear();
    std::vector<std::function<void()>> tasks;
    {
      const MutexLock lock(mutex_);
      tasks.swap(tasks_);
      has_mail_ = false;
    }
    for (const std::function<void()>& task : tasks) task();
  }

 private:
  const Event event_;
  std::atomic<bool> has_mail_ = false;
  Mutex mutex_;
  std::vector<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore
