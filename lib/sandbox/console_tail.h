// The last of a guest's console, which explains why a sandbox did not come up. Thread-safe.
#pragma once

#include <algorithm>
#include <string>

#include "base/mutex.h"
#include "base/status.h"

namespace kvmcore::sandbox {

class ConsoleTail {
 public:
  void Add(std::string_view output) {
    const MutexLock lock(mutex_);
    for (const char c : output) {
      if (c != '\r') text_ += c == '\n' || (c >= ' ' && c <= '~') ? c : '?';
    }
    if (text_.size() > 2 * kKept) text_.erase(0, text_.size() - kKept);
  }

  // With those lines after its own, if it is the guest that has stopped or fallen silent.
  absl::Status Explain(const absl::Status& error) const {
    const MutexLock lock(mutex_);
    const bool is_the_guests = absl::IsAborted(error) || absl::IsDeadlineExceeded(error);
    if (!is_the_guests || text_.empty()) return error;
    return WithCure(error,
                    "its console ends:\n" + text_.substr(0, text_.find_last_not_of('\n') + 1));
  }

 private:
  static constexpr size_t kKept = 2048;

  mutable Mutex mutex_;
  std::string text_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::sandbox
