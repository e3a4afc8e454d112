// What one of kvmcore's own devices may do, beyond what an embedder's can.
#pragma once

#include <functional>

#include "devices/device_record.h"
#include "devices/rate_limiter.h"
#include "devices/virtio/discard.h"
#include "kvmcore/devices/virtio.h"
#include "kvmcore/paging/pager.h"

namespace kvmcore {

// The part of a machine's RAM that has no slots until a device makes them.
struct SpareRam {
  GuestMemory& memory;
  virtio::ManagedMemory managed;
  GuestAddress address;
  HostMemory host;
  std::function<SlotFlags()> slot_flags;  // Those that a new slot must have.
};

// What a machine offers its devices.
struct Surroundings {
  SpareRam spare_ram;
  // Reports a failure of the host's that the guest can outlive.
  std::function<void(const absl::Status&)> on_error;
  // Pauses the guest, because the host has no room. `OnResume` is the time to try again.
  std::function<void(const absl::Status&)> on_no_room;
  std::function<std::string()> metadata = {};  // As `MachineConfig::metadata`.
  GuestAddress device_memory = {};  // Where the first device that brings memory of its own has it.
};

class BuiltInDevice : public VirtioDevice {
 public:
  // Whether another process maps the guest's memory, which must then be a memory file.
  virtual bool shares_memory() const { return false; }

  // From any thread.
  virtual Counts counts() const { return {}; }
  // Null if the device has no such traffic. Use the result on the device's thread.
  virtual RateLimiter* limiter(Traffic /*traffic*/) { return nullptr; }

  // For a device that brings memory of its own. It puts that at `next`, and moves `next` past it.
  virtual absl::Status AddSlots(GuestMemory& /*memory*/, GuestAddress& /*next*/) {
    return absl::OkStatus();
  }
  // That and this come before the device's thread starts. The rest are called on that thread.
  virtual void OnPlugged(const Surroundings& /*surroundings*/) {}
  // Brings the record that the device was opened from up to date, if it can change while it runs.
  virtual void Describe(DeviceRecord& /*record*/) const {}
  // Follows `Drain`. An error fails the snapshot.
  virtual absl::Status PrepareToSave() { return absl::OkStatus(); }
  // The guest goes on, after a pause or a snapshot.
  virtual void OnResume() {}
  // The guest has come from another host, and is about to go on.
  virtual void OnArrival() {}
};

// A sandbox's share is among the embedder's devices, and yet is one of ours.
inline BuiltInDevice* AsBuiltIn(const std::shared_ptr<VirtioDevice>& device) {
  return dynamic_cast<BuiltInDevice*>(device.get());
}

inline bool SharesMemory(const std::shared_ptr<VirtioDevice>& device) {
  return AsBuiltIn(device) != nullptr && AsBuiltIn(device)->shares_memory();
}

}  // namespace kvmcore
