#include "base/worker_pool.h"

#include <algorithm>

#include "base/thread.h"

namespace kvmcore {

WorkerPool::~WorkerPool() {
  const MutexLock lock(mutex_);
  closing_ = true;
  wanted_.NotifyAll();
}

absl::Status WorkerPool::Run(Job job) {
  {
    const MutexLock lock(mutex_);
    if (unfinished_ >= threads_.size() && threads_.size() < max_threads_) {
      absl::StatusOr<std::jthread> thread = StartThread("io", [this] { Work(); });
      if (!thread.ok() && threads_.empty()) return thread.status();
      if (thread.ok()) threads_.push_back(*std::move(thread));
    }
    ++unfinished_;
    jobs_.push_back(std::move(job));
  }
  wanted_.NotifyOne();
  return absl::OkStatus();
}

std::optional<WorkerPool::Job> WorkerPool::AwaitJob() {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  const MutexLock lock(mutex_);
  bool is_in_time = true;
  while (jobs_.empty() && !closing_ && is_in_time) is_in_time = wanted_.WaitUntil(mutex_, deadline);
  if (jobs_.empty()) {
    if (!closing_) Retire();
    return std::nullopt;
  }
  Job job = std::move(jobs_.front());
  jobs_.pop_front();
  return job;
}

// This joins the one that retired before, which has no more use for the lock.
void WorkerPool::Retire() {
  const auto self = std::ranges::find(threads_, std::this_thread::get_id(), &std::jthread::get_id);
  retired_ = std::move(*self);
  threads_.erase(self);
}

void WorkerPool::Work() {
  while (const std::optional<Job> job = AwaitJob()) {
    job->work();
    {
      const MutexLock lock(mutex_);
      --unfinished_;
    }
    if (job->then) job->then();
  }
}

}  // namespace kvmcore
