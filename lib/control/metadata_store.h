// The JSON that guests read from a metadata service. Thread-safe.
#pragma once

#include <string>

#include <absl/status/status.h>

#include "base/mutex.h"

namespace kvmcore::control {

class MetadataStore {
 public:
  explicit MetadataStore(size_t max_size) : max_size_(max_size) {}

  absl::Status Replace(const std::string& text);
  absl::Status Merge(const std::string& patch);  // RFC 7396
  // Empty until it has been given any.
  std::string text() const;

 private:
  absl::Status Keep(std::string text) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t max_size_;
  mutable Mutex mutex_;
  std::string text_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::control
