// For set-up that is not under test, and without which nothing can go on.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

namespace kvmcore {

inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// For a system call that reports failure with a negative result.
template <typename T>
T MustSucceed(T result, const char* call) {
  if (result < 0) Must(absl::ErrnoToStatus(errno, call));
  return result;
}

}  // namespace kvmcore
