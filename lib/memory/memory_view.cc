// `MemoryView`'s look-ups. Its access to bytes is in access.cc.
#include "kvmcore/memory/memory_view.h"

#include <algorithm>

#include "memory/slot_table.h"

namespace kvmcore {
namespace {

// A frame past the address space becomes the first address past it, and does not wrap around.
GuestAddress ClampedAddress(Gfn gfn) {
  return AddressOf(std::min(gfn, FrameOf(kAllGuestAddresses.end())));
}

template <typename Address>
void VisitValid(const SlotSet& slots, Range<Address> range, MemoryView::SlotVisitor visit) {
  range.size = std::min(range.size, ~range.start.value());  // Stop at the last address.
  slots.ForEach(range, [&](const SlotNode& slot) {
    if (!slot.invalid) visit(slot);
  });
}

}  // namespace

MemoryView::MemoryView(const SlotTable& table, const FailureLatch& latch)
    : section_(table.Enter()), set_(table.active()), latch_(latch) {}

const Slot* MemoryView::Find(Gfn gfn) const { return set_.FindValid(ClampedAddress(gfn)); }

const Slot* MemoryView::Find(Gfn gfn, SlotCache& cache) const {
  const GuestAddress address = ClampedAddress(gfn);
  // The generation comes first: the slot of an older one may have been freed.
  if (cache.generation_ != set_.generation() || !cache.slot_ ||
      !cache.slot_->range().Contains(address)) {
    cache.generation_ = set_.generation();
    cache.slot_ = set_.FindValid(address);
  }
  return cache.slot_;
}

const Slot* MemoryView::Find(SlotId id) const {
  const SlotNode* slot = set_.Find(id);
  return slot && !slot->invalid ? slot : nullptr;
}

const Slot* MemoryView::FindNearest(Gfn gfn) const {
  return set_.NearestValid(ClampedAddress(gfn));
}

void MemoryView::ForEachSlot(SlotVisitor visit) const { ForEachSlot(kAllGuestAddresses, visit); }

void MemoryView::ForEachSlot(GuestRange range, SlotVisitor visit) const {
  VisitValid(set_, range, visit);
}

void MemoryView::ForEachSlot(HostRange range, SlotVisitor visit) const {
  VisitValid(set_, range, visit);
}

uint64_t MemoryView::generation() const { return set_.generation(); }
size_t MemoryView::slot_count() const { return set_.size(); }
uint64_t MemoryView::total_bytes() const { return set_.total_bytes(); }

}  // namespace kvmcore
