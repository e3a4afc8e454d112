#include "mmu/shadow/pool.h"

#include <algorithm>

namespace kvmcore::shadow {
namespace {

// A table that is written this often with no fault through it is probably no table any more.
constexpr uint32_t kWriteFlood = 3;

void Set(Entry& entry, Pte bits) {
  if (!(entry.bits & kPresent)) entry.page->present.push_back(entry);
  entry.Member<OfTarget>::unlink();
  entry.bits = bits;
}

void Clear(Entry& entry) {
  entry.Member<OfTarget>::unlink();
  entry.Member<OfPage>::unlink();
  entry.bits = 0;
}

}  // namespace

Pool::Frame& Pool::FrameAt(Gfn gfn) {
  constexpr size_t kBlockSize = std::tuple_size_v<FrameBlock>;
  const size_t block = gfn.value() / kBlockSize;
  if (block >= frames_.size()) frames_.resize(block + 1);
  if (!frames_[block]) frames_[block] = std::make_unique<FrameBlock>();
  return (*frames_[block])[gfn.value() % kBlockSize];
}

Page* Pool::Find(const Role& role) {
  List<Page, OfFrame>& shadows = FrameAt(role.gfn).shadows;
  const auto found = std::ranges::find(shadows, role, &Page::role);
  return found == shadows.end() ? nullptr : &*found;
}

uint32_t Pool::MakeRoom(uint32_t pages) {
  uint32_t freed = 0;
  while (used() + pages > capacity_) {
    Page& oldest = oldest_first_.front();
    if (oldest.pins == 0) {
      Free(oldest);
      ++freed;
    } else {
      oldest_first_.pop_front();
      oldest_first_.push_back(oldest);
    }
  }
  return freed;
}

Page& Pool::Create(const Role& role) {
  if (free_.empty()) free_.push_back(&pages_.emplace_back(format_));
  ++used_;
  ++created_;
  Page& page = *free_.back();
  free_.pop_back();
  page.role = role;
  page.writes_since_use = 0;
  oldest_first_.push_back(page);
  Frame& frame = FrameAt(role.gfn);
  frame.shadows.push_back(page);
  if (Protects(page)) WriteProtect(frame);
  return page;
}

void Pool::Free(Page& page) {
  while (!page.parents.empty()) Clear(page.parents.front());
  while (!page.present.empty()) Clear(page.present.front());
  page.Member<OfFrame>::unlink();
  page.Member<OfPool>::unlink();
  free_.push_back(&page);
  --used_;
  ++flushes_;
}

void Pool::FreeTree(Page& page) {
  if (page.pins != 0 || !page.parents.empty()) return;
  while (page.role.level > 1 && !page.present.empty()) {
    Page& child = *page.present.front().child;
    Clear(page.present.front());
    FreeTree(child);
  }
  Free(page);
}

void Pool::Link(Entry& entry, Page& child, Pte rights) {
  Set(entry, rights);
  entry.child = &child;
  child.parents.push_back(entry);
}

void Pool::Map(Entry& leaf, Gfn gfn, Pte bits) {
  Set(leaf, AddressOf(gfn).value() | (bits & ~kWritable));
  if (!(bits & kWritable)) return;
  Frame& frame = FrameAt(gfn);
  if (std::ranges::any_of(frame.shadows, [&](const Page& page) { return Protects(page); })) return;
  leaf.bits |= kWritable;
  frame.writers.push_back(leaf);
}

void Pool::WriteProtect(Frame& frame) {
  frame.writers.clear_and_dispose([&](Entry* leaf) {
    leaf->bits &= ~kWritable;
    if (fixes_.flush_on_write_protect) FlushFor(*leaf);
  });
}

// One address is enough only if a single path leads to the leaf.
void Pool::FlushFor(const Entry& leaf) {
  uint64_t address = 0;
  for (const Entry* entry = &leaf;; entry = &entry->page->parents.front()) {
    const Page& page = *entry->page;
    address += (entry - page.entries.data()) * format_.SpanAt(page.role.level);
    if (IsRoot(page)) break;
    if (page.parents.empty()) return;  // Cutting it off flushed already.
    if (&page.parents.front() != &page.parents.back() && fixes_.flush_every_alias) {
      ++flushes_;
      return;
    }
  }
  for (PoolUser* user : users_) user->InvalidateTlb(format_.Canonical(address));
}

void Pool::NoteWrite(GuestAddress address) {
  List<Page, OfFrame>& shadows = FrameAt(FrameOf(address)).shadows;
  for (auto next = shadows.begin(); next != shadows.end();) {
    Page& page = *next++;
    if (!Protects(page)) continue;
    if (++page.writes_since_use >= kWriteFlood) {
      if (page.pins != 0 && fixes_.unpin_reused_roots) {
        for (PoolUser* user : users_) user->Unpin(page);
      }
      if (page.pins == 0) {
        Free(page);
        continue;
      }
    }
    Entry& entry = page.entries[address.value() % kFrameSize / format_.entry_size()];
    if (!(entry.bits & kPresent)) continue;
    if (page.role.level == 1) {
      FlushFor(entry);
    } else {
      ++flushes_;
    }
    Clear(entry);
  }
}

}  // namespace kvmcore::shadow
