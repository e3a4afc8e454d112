#include "kvm/slot_mirror.h"

#include "base/ioctl.h"
#include "kvm/uapi.h"

namespace kvmcore {

absl::StatusOr<std::unique_ptr<SlotMirror>> SlotMirror::Attach(int vm_fd, GuestMemory& memory) {
  std::unique_ptr<SlotMirror> mirror(new SlotMirror(vm_fd, memory));
  RETURN_IF_ERROR(memory.AddListener(*mirror));
  return mirror;
}

absl::Status SlotMirror::OnSlotChange(const Slot* before, const Slot* after) {
  const Slot& slot = after ? *after : *before;
  const kvm_userspace_memory_region region = {
      .slot = slot.id.number,
      .flags = (slot.flags.read_only ? uint32_t{KVM_MEM_READONLY} : 0) |
               (slot.flags.log_dirty ? uint32_t{KVM_MEM_LOG_DIRTY_PAGES} : 0),
      .guest_phys_addr = slot.address.value(),
      .memory_size = after ? slot.host.size() : 0,
      .userspace_addr = slot.host.range().start.value(),
  };
  const absl::StatusOr<int> result = IOCTL(vm_fd_, KVM_SET_USER_MEMORY_REGION, &region);
  if (result.ok()) return absl::OkStatus();
  return WithContext(fmt::format("slot {}", slot.range()), result.status());
}

}  // namespace kvmcore
