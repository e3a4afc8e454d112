#include "kvmcore/memory/memory_view.h"

#include <algorithm>

#include "memory/pieces.h"
#include "memory/slot_table.h"

namespace kvmcore {
namespace {

const Slot* IfValid(const SlotNode* slot) { return slot && !slot->invalid ? slot : nullptr; }

template <typename Address>
void VisitValid(const SlotSet& slots, Range<Address> range, MemoryView::SlotVisitor visit) {
  range.size = std::min(range.size, ~range.start.value());  // Stop at the last address.
  slots.ForEach(range, [&](const SlotNode& slot) {
    if (!slot.invalid) visit(slot);
  });
}

}  // namespace

MemoryView::MemoryView(const SlotTable& table) : section_(table.Enter()), set_(table.active()) {}

absl::Status MemoryView::Read(GuestAddress address, std::span<std::byte> bytes) const {
  std::byte* next = bytes.data();
  return ForEachPiece(set_, {address, bytes.size()}, Access::kRead,
                      [&](const Piece& piece) { next = std::ranges::copy(piece.bytes, next).out; });
}

absl::Status MemoryView::Write(GuestAddress address, std::span<const std::byte> bytes) const {
  const std::byte* next = bytes.data();
  return ForEachPiece(set_, {address, bytes.size()}, Access::kWrite, [&](const Piece& piece) {
    std::copy_n(next, piece.bytes.size(), piece.bytes.data());
    next += piece.bytes.size();
  });
}

std::span<const std::byte> MemoryView::Translate(GuestAddress address) const {
  return set_.Translate(address).bytes;
}

const Slot* MemoryView::Find(Gfn gfn) const {
  if (gfn >= FrameOf(kAllGuestAddresses.end())) return nullptr;
  const Slot* slot = IfValid(set_.FirstEndingAfter(AddressOf(gfn)));
  return slot && slot->address <= AddressOf(gfn) ? slot : nullptr;
}

const Slot* MemoryView::Find(SlotId id) const { return IfValid(set_.Find(id)); }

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
