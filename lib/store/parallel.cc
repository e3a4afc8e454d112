#include "store/parallel.h"

#include <atomic>
#include <vector>

#include "base/mutex.h"
#include "base/thread.h"

namespace kvmcore::store {

absl::Status InParallel(size_t jobs, size_t threads, absl::FunctionRef<absl::Status(size_t)> job,
                        absl::FunctionRef<void()> after_each) {
  std::atomic<size_t> next = 0;
  Mutex mutex;
  absl::Status first_error;
  const auto do_the_next = [&] {
    const size_t number = next++;
    if (number >= jobs) return false;
    const absl::Status result = job(number);
    if (result.ok()) return true;
    next = jobs;
    const MutexLock lock(mutex);
    first_error.Update(result);
    return false;
  };

  std::vector<absl::StatusOr<std::jthread>> helpers;  // One that cannot start is only missed.
  while (helpers.size() + 1 < std::min(threads, jobs)) {
    helpers.push_back(StartThread("store", [&] {
      while (do_the_next()) {
      }
    }));
  }
  while (do_the_next()) after_each();
  helpers.clear();
  return first_error;
}

}  // namespace kvmcore::store
