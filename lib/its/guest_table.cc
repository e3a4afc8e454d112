#include "its/guest_table.h"

#include <algorithm>

#include "its/translation_cache.h"

namespace kvmcore {

bool IsWritable(const GuestMemory& memory, GuestRange range) {
  const MemoryView view = memory.View();
  for (GuestAddress next = range.start; next < range.end();) {
    const Slot* slot = view.Find(FrameOf(next));
    if (!slot || slot->flags.read_only || slot->flags.kvm_only) return false;
    next = slot->range().end();
  }
  return true;
}

// 4, 16 or 64 KiB. The reserved fourth value counts as the third.
uint32_t GuestTable::page_size() const {
  return 4_KiB << (2 * std::min<uint64_t>(Field(baser_, 9, 8), 2));
}

uint32_t GuestTable::size() const {
  if (!(baser_ & kValid)) return 0;
  const uint64_t entries = (Field(baser_, 7, 0) + 1) * entries_per_page();
  return std::min<uint64_t>(baser_ & kIndirect ? entries * entries_per_page() : entries, kIdCount);
}

std::optional<GuestAddress> GuestTable::Locate(uint32_t id) const {
  if (id >= size()) return std::nullopt;
  GuestAddress base(AlignDown(baser_ & Mask(47, 12), page_size()));
  if (page_size() == 64_KiB) base = base + (Field(baser_, 15, 12) << 48);

  if (baser_ & kIndirect) {
    const uint64_t link =
        memory_.View().Load<uint64_t>(base + id / entries_per_page() * kEntrySize).value_or(0);
    if (!(link & kValid)) return std::nullopt;
    base = GuestAddress(AlignDown(link & Mask(51, 12), page_size()));
    id %= entries_per_page();
  }
  const GuestAddress entry = base + id * kEntrySize;
  return IsWritable(memory_, {entry, kEntrySize}) ? std::optional(entry) : std::nullopt;
}

}  // namespace kvmcore
