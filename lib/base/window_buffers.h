// Room for a window's bytes, lent to the threads of one long operation. Thread-safe.
//
// It is not from the heap, where glibc would keep megabytes for each thread after the operation.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "base/mapping.h"
#include "base/mutex.h"
#include "base/window.h"

namespace kvmcore {

class WindowBuffers {
 public:
  using Buffer = std::shared_ptr<std::array<std::byte, kWindowSize>>;

  // It comes back when its last owner lets go, which must be before this object ends.
  absl::StatusOr<Buffer> Take();

 private:
  Mutex mutex_;
  std::vector<Mapping> all_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::byte*> free_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore
