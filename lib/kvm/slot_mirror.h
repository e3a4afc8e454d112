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
  absl::Status TakeDirtyLog(const Slot& slot, std::span<uint64_t> bitmap) override;

 private:
  SlotMirror(int vm_fd, GuestMemory& memory) : vm_fd_(vm_fd), memory_(memory) {}

  const int vm_fd_;
  GuestMemory& memory_;
  // Reading the log then leaves it to a second call to clear it, which holds KVM's MMU lock for
  // only the pages that we name.
  bool manual_clear_ = false;
};

}  // namespace kvmcore
