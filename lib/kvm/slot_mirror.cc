#include "kvm/slot_mirror.h"

#include <algorithm>
#include <vector>

#include "base/bits.h"
#include "base/ioctl.h"
#include "kvm/uapi.h"

namespace kvmcore {

absl::StatusOr<std::unique_ptr<SlotMirror>> SlotMirror::Attach(int vm_fd, GuestMemory& memory) {
  std::unique_ptr<SlotMirror> mirror(new SlotMirror(vm_fd, memory));
  kvm_enable_cap manual_clear{};
  manual_clear.cap = KVM_CAP_MANUAL_DIRTY_LOG_PROTECT2;
  manual_clear.args[0] = KVM_DIRTY_LOG_MANUAL_PROTECT_ENABLE;
  mirror->manual_clear_ = IOCTL(vm_fd, KVM_ENABLE_CAP, &manual_clear).ok();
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

absl::Status SlotMirror::TakeDirtyLog(const Slot& slot, std::span<uint64_t> bitmap) {
  std::vector<uint64_t> words(bitmap.size());
  kvm_dirty_log log{};
  log.slot = slot.id.number;
  log.dirty_bitmap = words.data();
  RETURN_IF_ERROR(IOCTL(vm_fd_, KVM_GET_DIRTY_LOG, &log).status());
  std::ranges::transform(words, bitmap, bitmap.begin(), std::bit_or());
  if (!manual_clear_) return absl::OkStatus();

  // In stretches, so that a faulting vCPU never waits long, and clean ones cost nothing.
  constexpr size_t kStretchWords = 512;
  const uint64_t pages = slot.host.size() / HostPageSize();
  for (size_t first = 0; first < words.size(); first += kStretchWords) {
    const auto stretch =
        std::span(words).subspan(first, std::min(kStretchWords, words.size() - first));
    if (std::ranges::all_of(stretch, std::logical_not())) continue;
    kvm_clear_dirty_log clear{};
    clear.slot = slot.id.number;
    clear.first_page = first * 64;
    clear.num_pages = std::min<uint64_t>(stretch.size() * 64, pages - clear.first_page);
    clear.dirty_bitmap = stretch.data();
    RETURN_IF_ERROR(IOCTL(vm_fd_, KVM_CLEAR_DIRTY_LOG, &clear).status());
  }
  return absl::OkStatus();
}

}  // namespace kvmcore
