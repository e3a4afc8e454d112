#include "snapshot/sweep.h"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "base/bits.h"
#include "base/mapping.h"
#include "base/mutex.h"
#include "base/thread.h"

namespace kvmcore::snapshot {
namespace {

// Deals out the windows that a list of extents touches. Thread-safe.
class Cursor {
 public:
  explicit Cursor(std::span<const Extent> extents) : rest_(extents) {}

  // Gives `window` its offset and its frames. False once there are no more, or there is an error.
  bool Next(Window& window) {
    const MutexLock lock(mutex_);
    if (rest_.empty() || !error_.ok()) return false;
    window.offset = AlignDown(std::max(position_, rest_[0].offset), kWindowSize);
    window.frames.reset();
    position_ = window.offset + kWindowSize;
    while (!rest_.empty() && rest_[0].offset < position_) {
      const uint64_t start = std::max(rest_[0].offset, window.offset);
      const uint64_t end = std::min(rest_[0].end(), position_);
      window.frames |= FramesOf({start, end - start});
      dealt_bytes_ += end - start;
      const bool goes_on_in_the_next = rest_[0].end() > position_;
      if (goes_on_in_the_next) break;
      rest_ = rest_.subspan(1);
    }
    return true;
  }

  void Report(const absl::Status& result) {
    const MutexLock lock(mutex_);
    error_.Update(result);
  }

  uint64_t dealt_bytes() const {
    const MutexLock lock(mutex_);
    return dealt_bytes_;
  }

  absl::Status error() const {
    const MutexLock lock(mutex_);
    return error_;
  }

 private:
  mutable Mutex mutex_;
  std::span<const Extent> rest_ ABSL_GUARDED_BY(mutex_);
  uint64_t position_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t dealt_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status Sweep(std::span<const Extent> extents, const Progress& progress,
                   absl::FunctionRef<absl::Status(Window&)> visit) {
  const uint64_t total = TotalSize(extents);
  const size_t most_windows = DivideUp(total, kWindowSize) + extents.size();
  const size_t threads = std::clamp<size_t>(most_windows, 1, UsableCpus());
  ASSIGN_OR_RETURN(const Mapping buffers, Mapping::Create(threads * kWindowSize, HostPageSize(),
                                                          MAP_PRIVATE | MAP_ANONYMOUS));

  Cursor cursor(extents);
  const auto work = [&](size_t thread) {
    Window window = {.offset = 0, .frames = {}, .buffer = buffers.data() + thread * kWindowSize};
    const bool is_the_callers = thread == 0;
    while (cursor.Next(window)) {
      if (is_the_callers && progress) progress(cursor.dealt_bytes(), total);
      cursor.Report(visit(window));
    }
  };
  std::vector<absl::StatusOr<std::jthread>> helpers;  // One that cannot start is only missed.
  for (size_t thread = 1; thread < threads; ++thread)
    helpers.push_back(StartThread("snapshot", std::bind_front(work, thread)));
  work(0);
  helpers.clear();
  if (progress && cursor.error().ok()) progress(total, total);
  return cursor.error();
}

}  // namespace kvmcore::snapshot
