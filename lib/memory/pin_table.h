// The pins of one `GuestMemory`. Thread-safe.
#pragma once

#include <cstdint>

#include <absl/status/statusor.h>

#include "base/mutex.h"
#include "kvmcore/memory/pin.h"
#include "memory/slot_set.h"

namespace kvmcore {

class PinTable {
 public:
  explicit PinTable(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  // The caller is in a read-side section over `slots`.
  absl::StatusOr<Pin> Acquire(const SlotSet& slots, GuestRange range, Access access);

 private:
  friend struct PinnedRange;

  const uint64_t max_bytes_;
  Mutex mutex_;
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace kvmcore
