// The log and the metrics, each a file or a named pipe that takes whole lines. Thread-safe.
#pragma once

#include <atomic>
#include <functional>
#include <source_location>
#include <string>
#include <thread>

#include "base/event.h"
#include "base/mutex.h"
#include "control/describe.h"
#include "control/fields.h"

namespace kvmcore::control {

enum class Level : uint8_t { kOff, kError, kWarning, kInfo, kDebug, kTrace };

class Log {
 public:
  explicit Log(std::string id) : id_(std::move(id)) {}

  absl::Status Configure(Fields& fields);
  bool has_file();
  // Never waits: a full pipe loses the line.
  void Write(Level level, const std::string& message,
             std::source_location origin = std::source_location::current());

 private:
  const std::string id_;
  Mutex mutex_;
  Fd file_ ABSL_GUARDED_BY(mutex_);
  Level level_ ABSL_GUARDED_BY(mutex_) = Level::kInfo;
  bool show_level_ ABSL_GUARDED_BY(mutex_) = false;
  bool show_origin_ ABSL_GUARDED_BY(mutex_) = false;
};

// Once configured, writes a line every minute and on destruction.
class Metrics {
 public:
  // `stats` gives JSON.
  Metrics(std::string id, std::function<std::string()> stats)
      : id_(std::move(id)), stats_(std::move(stats)) {}
  ~Metrics() { closing_.Signal(); }

  absl::Status Configure(Fields& fields);
  void CountRequest(bool failed);
  absl::Status Flush();

 private:
  const std::string id_;
  const std::function<std::string()> stats_;
  const Event closing_;
  Mutex mutex_;
  Fd file_ ABSL_GUARDED_BY(mutex_);
  MetricsLine line_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace kvmcore::control
