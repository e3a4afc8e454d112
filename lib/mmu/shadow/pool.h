// A guest's shadow pages, and the reverse map that keeps them true.
//
// 1. No entry lets the guest write a frame that has a shadow.
// 2. A TLB holds nothing that the entries no longer allow, once it has caught up with `flushes()`.
// 3. A pinned page is never freed.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "mmu/shadow/fixes.h"
#include "mmu/shadow/page.h"

namespace kvmcore::shadow {

// What the pool needs of each CPU.
class PoolUser {
 public:
  virtual ~PoolUser() = default;
  virtual void InvalidateTlb(VirtualAddress address) = 0;
  // Unless the CPU is running on it.
  virtual void Unpin(Page& root) = 0;
};

class Pool {
 public:
  Pool(uint32_t capacity, const Fixes& fixes, Format format = k64Bit)
      : capacity_(capacity), fixes_(fixes), format_(format) {}

  Format format() const { return format_; }

  void Add(PoolUser& user) { users_.push_back(&user); }

  Page* Find(const Role& role);
  // Frees the oldest pages that are not pinned until `pages` are free, and returns how many.
  uint32_t MakeRoom(uint32_t pages);
  // Takes one of those. Write-protects the guest table that it shadows.
  Page& Create(const Role& role);
  // Frees a page that nothing leads to or pins, and those that only it led to.
  void FreeTree(Page& page);

  static void Link(Entry& entry, Page& child, Pte rights);
  // Leaves out the right to write if `gfn` has a shadow.
  void Map(Entry& leaf, Gfn gfn, Pte bits);
  // The guest is about to write here.
  void NoteWrite(GuestAddress address);

  // Counts the requests to flush every TLB, so that a CPU can answer several with one flush.
  uint64_t flushes() const { return flushes_; }
  uint32_t used() const { return used_; }
  uint64_t created() const { return created_; }  // Ever.

 private:
  struct Frame {
    List<Page, OfFrame> shadows;
    List<Entry, OfTarget> writers;  // The reverse map.
  };

  using FrameBlock = std::array<Frame, 512>;

  Frame& FrameAt(Gfn gfn);
  bool IsRoot(const Page& page) const { return page.role.level == format_.root_level; }
  bool Protects(const Page& page) const {
    return !page.role.splinter && (fixes_.protect_roots || !IsRoot(page));
  }
  void WriteProtect(Frame& frame);
  void FlushFor(const Entry& leaf);
  void Free(Page& page);

  const uint32_t capacity_;
  const Fixes fixes_;
  const Format format_;
  std::vector<PoolUser*> users_;
  std::deque<Page> pages_;
  std::vector<Page*> free_;
  List<Page, OfPool> oldest_first_;
  std::vector<std::unique_ptr<FrameBlock>> frames_;  // Each block is made when it is first needed.
  uint32_t used_ = 0;
  uint64_t created_ = 0;
  uint64_t flushes_ = 0;
};

}  // namespace kvmcore::shadow
