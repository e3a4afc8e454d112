// The log, which is a file or a named pipe that takes whole lines. Thread-safe.
#pragma once

#include <source_location>
#include <string>

#include "base/mutex.h"
#include "control/fields.h"
#include "kvmcore/base/fd.h"

namespace kvmcore::control {

enum class Level : uint8_t { kOff, kError, kWarning, kInfo, kDebug, kTrace };

// Firecracker's names for the parts that write such lines, by which a client can choose some.
inline constexpr std::string_view kMachineModule = "vmm";
inline constexpr std::string_view kApiModule = "firecracker::api_server";

class Log {
 public:
  explicit Log(std::string id) : id_(std::move(id)) {}

  absl::Status Configure(Fields& fields);
  bool has_file();
  // Never waits: a full pipe loses the line.
  void Write(Level level, const std::string& message, std::string_view module = kMachineModule,
             std::source_location origin = std::source_location::current());

 private:
  const std::string id_;
  Mutex mutex_;
  Fd file_ ABSL_GUARDED_BY(mutex_);
  Level level_ ABSL_GUARDED_BY(mutex_) = Level::kInfo;
  std::string module_ ABSL_GUARDED_BY(mutex_);
  bool show_level_ ABSL_GUARDED_BY(mutex_) = false;
  bool show_origin_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace kvmcore::control
