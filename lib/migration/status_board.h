// Where a migration posts its status, for others to read. Thread-safe.
#pragma once

#include <absl/functional/function_ref.h>

#include "base/mutex.h"
#include "kvmcore/migration/status.h"

namespace kvmcore::migration {

class StatusBoard {
 public:
  MigrationStatus status() const {
    const MutexLock lock(mutex_);
    return status_;
  }

  void Change(absl::FunctionRef<void(MigrationStatus&)> change) {
    const MutexLock lock(mutex_);
    change(status_);
  }
  void Begin(bool is_incoming) {
    const MutexLock lock(mutex_);
    status_ = {.stage = MigrationStage::kChecking, .is_incoming = is_incoming};
  }
  void Enter(MigrationStage stage) {
    const MutexLock lock(mutex_);
    status_.stage = stage;
  }
  // That many bytes of the guest's have crossed, and took `moved` bytes to do so.
  void Count(uint64_t of_the_guest, uint64_t moved) {
    const MutexLock lock(mutex_);
    status_.moved_bytes += moved;
    status_.left_bytes -= std::min(status_.left_bytes, of_the_guest);
  }

 private:
  mutable Mutex mutex_;
  MigrationStatus status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::migration
