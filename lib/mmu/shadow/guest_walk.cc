#include "mmu/shadow/guest_walk.h"

#include "base/bits.h"

namespace kvmcore::shadow {

Pte ReadEntry(const MemoryView& memory, Format format, GuestAddress where) {
  const std::byte* entry = memory.Translate(where).data();
  if (entry == nullptr) return 0;
  if (format.entry_size() == sizeof(uint32_t)) return *reinterpret_cast<const uint32_t*>(entry);
  return *reinterpret_cast<const uint64_t*>(entry);
}

void WriteEntry(const MemoryView& memory, Format format, GuestAddress where, Pte entry) {
  memory.Write(where, BytesOf(entry).first(format.entry_size())).IgnoreError();
}

std::optional<GuestWalk> WalkGuest(const MemoryView& memory, Format format, Gfn root,
                                   VirtualAddress address) {
  if (address != format.Canonical(address.value())) return std::nullopt;
  GuestWalk walk = {.format = format,
                    .steps = {},
                    .leaf_level = format.root_level,
                    .rights = kAllRights,
                    .target = AddressOf(root)};
  for (int& level = walk.leaf_level;; --level) {
    const GuestAddress where = format.EntryFor(address, FrameOf(walk.target), level);
    const Pte entry = ReadEntry(memory, format, where);
    if (!(entry & kPresent)) return std::nullopt;
    walk.steps[level] = {where, entry};
    walk.rights = Narrow(walk.rights, entry);
    walk.target = GuestAddress(entry & kAddress);
    if (level > 1 && !(entry & kLarge)) continue;

    const uint64_t within = format.SpanAt(level) - 1;
    if (level == kMaxLevels || entry & kAddress & within & ~kLargePat) return std::nullopt;
    walk.target = GuestAddress((entry & kAddress & ~within) | (address.value() & within));
    return walk;
  }
}

bool GuestWalk::SetAccessedAndDirty(const MemoryView& memory, bool write) {
  bool missing = false;
  // The leaf is last: a table that maps itself has one entry at several levels.
  for (int level = format.root_level; level >= leaf_level; --level) {
    Step& step = steps[level];
    const Pte wanted = kAccessed | (write && level == leaf_level ? kDirty : 0);
    if ((step.entry & wanted) == wanted) continue;
    step.entry |= wanted;
    WriteEntry(memory, format, step.where, step.entry);
    missing = true;
  }
  return missing;
}

}  // namespace kvmcore::shadow
