// Holds a whole machine still, so that its state and its memory belong to one instant.
#pragma once

#include <chrono>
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

  // Of the freezes that have ended since it was last forgotten.
  std::chrono::nanoseconds longest_freeze() const;
  void ForgetLongestFreeze();

 private:
  friend class Freeze;

  void NoteFrozen();
  void NoteThawed(std::chrono::nanoseconds after);
  void ResumeDevicesIfRunning();

  LifeCycle& life_;
  DeviceSet& devices_;
  std::mutex one_at_a_time_;  // Held for the whole of a freeze, or of a start.
  mutable Mutex mutex_;
  bool frozen_ ABSL_GUARDED_BY(mutex_) = false;
  std::chrono::nanoseconds longest_freeze_ ABSL_GUARDED_BY(mutex_) = {};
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
  std::chrono::nanoseconds age() const { return std::chrono::steady_clock::now() - start_; }

 private:
  Freezer& freezer_;
  const std::unique_lock<std::mutex> turn_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  absl::Status status_;
};

}  // namespace kvmcore
