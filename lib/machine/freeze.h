// Holds a whole machine still, so that its state and its memory belong to one instant.
#pragma once

#include <mutex>

#include "base/mutex.h"
#include "machine/device_set.h"
#include "machine/life_cycle.h"

namespace kvmcore {

// Keeps a machine's devices in step with its vCPUs. Devices that a freeze or a restore has
// suspended go on only when the guest does, so that a paused machine gives the same snapshot twice.
// Thread-safe.
class Freezer {
 public:
  Freezer(LifeCycle& life, DeviceSet& devices) : life_(life), devices_(devices) {}

  // These do what `LifeCycle`'s do, for the devices too. Only `Start` waits for a freeze to end.
  absl::Status Start();
  void Resume();

  bool is_frozen() const;

 private:
  friend class Freeze;

  void SetFrozen(bool frozen);
  void ResumeDevicesIfRunning();

  LifeCycle& life_;
  DeviceSet& devices_;
  std::mutex one_at_a_time_;  // Held for the whole of a freeze, or of a start.
  mutable Mutex mutex_;
  bool frozen_ ABSL_GUARDED_BY(mutex_) = false;
};

// While this lives, each vCPU stands between two instructions and no device has a request in
// flight. So nobody writes guest memory. Not for a vCPU's or a device's thread.
class Freeze {
 public:
  explicit Freeze(Freezer& freezer);
  Freeze(const Freeze&) = delete;
  Freeze& operator=(const Freeze&) = delete;
  ~Freeze();

  // None of that holds unless this is OK.
  const absl::Status& status() const { return status_; }

 private:
  absl::Status BringToRest();

  Freezer& freezer_;
  const std::unique_lock<std::mutex> turn_;
  absl::Status status_;
};

}  // namespace kvmcore
