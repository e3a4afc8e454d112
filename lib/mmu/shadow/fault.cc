#include "mmu/shadow/fault.h"

#include "base/bits.h"
#include "mmu/shadow/guest_walk.h"

namespace kvmcore::shadow {
namespace {

// Each level of the shadow has the rights of the guest's entry at that level, so a shadow page can
// be shared by every path that leads to its table.
Pte RightsAt(const GuestWalk& walk, int level) {
  if (level < walk.leaf_level) return kAllRights;
  const Pte entry = walk.steps[level].entry;
  const bool clean = level == walk.leaf_level && !(entry & kDirty);  // The first write must fault.
  return entry & kRightsBits & ~(clean ? kWritable : 0);
}

Pte GlobalBit(const GuestWalk& walk) { return walk.steps[walk.leaf_level].entry & kGlobal; }

Role RoleAt(const GuestWalk& walk, int level) {
  if (level >= walk.leaf_level) return {FrameOf(walk.steps[level].where), level};
  const GuestAddress start(AlignDown(walk.target.value(), walk.format.SpanAt(level + 1)));
  return {.gfn = FrameOf(start), .level = level, .splinter = true, .global = GlobalBit(walk) != 0};
}

}  // namespace

Fault HandleFault(const MemoryView& memory, Pool& pool, Page& root, VirtualAddress address,
                  Intent intent) {
  const Format format = pool.format();
  std::optional<GuestWalk> walk = WalkGuest(memory, format, root.role.gfn, address);
  if (!walk || !intent.AllowedBy(walk->rights) || memory.Translate(walk->target).empty()) {
    return {Fault::kGuest};
  }
  const bool set_a_bit = walk->SetAccessedAndDirty(memory, intent.write);
  // Room comes first, so that no page on the path is recycled once it is linked.
  Fault fault = {set_a_bit ? Fault::kAccessedDirty : Fault::kShadow, walk->target,
                 pool.MakeRoom(kPagesPerFault)};

  Page* page = &root;
  for (int level = format.root_level; level > 1; --level) {
    page->writes_since_use = 0;
    Entry& entry = page->entries[format.IndexAt(address, level)];
    const Role role = RoleAt(*walk, level - 1);
    const bool is_linked = (entry.bits & kPresent) != 0;
    if (!is_linked) fault.cause = Fault::kShadow;
    if (is_linked && entry.child->role == role) {
      entry.bits = RightsAt(*walk, level);
      page = entry.child;
      continue;
    }
    page = pool.Find(role);
    if (page == nullptr) page = &pool.Create(role);
    Pool::Link(entry, *page, RightsAt(*walk, level));
  }
  page->writes_since_use = 0;
  Entry& leaf = page->entries[format.IndexAt(address, 1)];
  pool.Map(leaf, FrameOf(walk->target), RightsAt(*walk, 1) | GlobalBit(*walk));

  if (intent.write && !(leaf.bits & kWritable)) {
    pool.NoteWrite(walk->target);
    fault.cause = Fault::kTableWrite;
  }
  return fault;
}

}  // namespace kvmcore::shadow
