// `MemoryView`'s look-ups. Its access to bytes is in access.cc.
#include "kvmcore/memory/memory_view.h"

#include <algorithm>

#include "kvmcore/memory/guest_memory.h"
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
    : section_(table.Enter()),
      set_(table.active()),
      generation_(set_.generation()),
      latch_(latch) {}

MemoryView GuestMemory::View() const { return {*slots_, *latch_}; }

const Slot* MemoryView::Find(Gfn gfn) const { return set_.FindValid(ClampedAddress(gfn)); }

const Slot* MemoryView::Refill(Gfn gfn, SlotCache& cache) const {
  const Slot* slot = Find(gfn);
  if (slot == nullptr) return nullptr;
  cache.generation_ = generation_;
  cache.slot_ = slot;
  cache.first_frame_ = FrameOf(slot->address).value();
  cache.frames_ = slot->host.size() / kFrameSize;
  return slot;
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

size_t MemoryView::slot_count() const { return set_.size(); }
uint64_t MemoryView::total_bytes() const { return set_.total_bytes(); }

}  // namespace kvmcore
