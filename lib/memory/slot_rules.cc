#include "memory/slot_rules.h"

#include "base/bits.h"
#include "base/status.h"
#include "kvmcore/base/units.h"

namespace kvmcore {
namespace {

constexpr uint64_t kMaxPagesPerSlot = (uint64_t{1} << 31) - 1;  // KVM_MEM_MAX_NR_PAGES

absl::Status CheckShape(const Slot& slot) {
  const GuestRange range = slot.range();
  const HostRange host = slot.host.range();
  const uint64_t page = HostPageSize();
  if (range.size == 0) return InvalidArgument("slot at {} is empty", range.start);
  if (!IsAligned(range.start.value() | range.size | host.start.value(), page)) {
    return InvalidArgument("slot {} at host address {} is misaligned: it must be whole {} pages",
                           range, host.start, FormatSize(page));
  }
  if (range.end() < range.start || host.end() < host.start) {
    return InvalidArgument("slot of {} at {} wraps around the address space",
                           FormatSize(range.size), range.start);
  }
  if (range.end() > kAllGuestAddresses.end()) {
    return InvalidArgument("slot {} ends past the 52 bits of a guest address", range);
  }
  if (range.size > kMaxPagesPerSlot * page) {
    return InvalidArgument("slot {} is too large: split it into slots of under {}", range,
                           FormatSize((kMaxPagesPerSlot + 1) * page));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckSlot(const SlotSet& slots, const Slot& slot, uint32_t max_slots) {
  RETURN_IF_ERROR(CheckShape(slot));
  if (slot.flags.kvm_only && slot.flags.log_dirty) {
    return InvalidArgument("slot {} is for KVM only, and so cannot be logged", slot.range());
  }
  if (const Slot* old = slots.Find(slot.id)) {
    if (old->flags.read_only != slot.flags.read_only ||
        old->flags.kvm_only != slot.flags.kvm_only) {
      return InvalidArgument(
          "slot {} cannot change read_only or kvm_only; delete it and create it again",
          old->range());
    }
  } else if (slots.size() >= max_slots) {
    return ResourceExhausted("too many slots: the limit is {}", max_slots);
  }

  const Slot* other = slots.FirstEndingAfter(slot.address);
  if (other && other->id == slot.id) other = slots.FirstEndingAfter(other->range().end());
  if (other && other->range().Overlaps(slot.range())) {
    return AlreadyExists("slot {} overlaps slot {}", slot.range(), other->range());
  }
  return absl::OkStatus();
}

}  // namespace kvmcore
