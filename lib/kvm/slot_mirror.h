// Keeps KVM's slot table equal to a `GuestMemory`'s.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "kvmcore/memory/guest_memory.h"

namespace kvmcore {

class SlotMirror final : public SlotListener {
 public:
  static absl::StatusOr<std::unique_ptr<SlotMirror>> Attach(int vm_fd, GuestMemory& memory);
  ~SlotMirror() override { memory_.RemoveListener(*this); }

  absl::Status OnSlotChange(const Slot* before, const Slot* after) override;

 private:
  SlotMirror(int vm_fd, GuestMemory& memory) : vm_fd_(vm_fd), memory_(memory) {}

  const int vm_fd_;
  GuestMemory& memory_;
};

}  // namespace kvmcore
