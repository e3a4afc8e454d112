// The save, fork or migration that a request has under way, for other requests to watch or cancel.
// Thread-safe.
#pragma once

#include <optional>
#include <stop_token>

#include "base/mutex.h"
#include "base/status.h"
#include "kvmcore/snapshot/files.h"

namespace kvmcore::control {

class SaveWatch {
 public:
  struct Bytes {
    uint64_t done = 0;
    uint64_t total = 0;
  };

  // Lasts as long as one save.
  class Scope {
   public:
    // `directory` is empty for a save that has none. A migration gives its route.
    explicit Scope(SaveWatch& watch, const std::string& directory = {}) : watch_(watch) {
      watch_.Begin(source_, directory);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { watch_.End(); }

    Progress progress() const { return std::bind_front(&SaveWatch::Note, &watch_); }
    std::stop_token cancel() const { return source_.get_token(); }

   private:
    SaveWatch& watch_;
    std::stop_source source_;
  };

  Bytes bytes() const {
    const MutexLock lock(mutex_);
    return bytes_;
  }

  // With a `directory`, only a save into that.
  absl::Status Cancel(const std::optional<std::string>& directory) {
    const MutexLock lock(mutex_);
    if (!source_) return FailedPrecondition("no save is under way");
    if (directory && directory != directory_)
      return FailedPrecondition("another save is under way");
    source_->request_stop();
    return absl::OkStatus();
  }

 private:
  void Begin(const std::stop_source& source, const std::string& directory) {
    const MutexLock lock(mutex_);
    directory_ = directory;
    source_ = source;
  }
  void Note(uint64_t done, uint64_t total) {
    const MutexLock lock(mutex_);
    bytes_ = {.done = done, .total = total};
  }
  void End() {
    const MutexLock lock(mutex_);
    source_.reset();
    bytes_ = {};
  }

  mutable Mutex mutex_;
  std::optional<std::stop_source> source_ ABSL_GUARDED_BY(mutex_);
  std::string directory_ ABSL_GUARDED_BY(mutex_);
  Bytes bytes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::control
