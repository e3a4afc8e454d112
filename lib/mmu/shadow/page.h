// One shadow table, and the lists that lead back to its entries.
#pragma once

#include <cstdint>
#include <vector>

#include <boost/intrusive/list.hpp>

#include "mmu/shadow/format.h"

namespace kvmcore::shadow {

template <typename Tag>
using Member =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
template <typename T, typename Tag>
using List = boost::intrusive::list<T, boost::intrusive::base_hook<Member<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

struct Page;

// A leaf holds a guest frame's number, as if guest memory lay at host address zero. Any other entry
// has only its rights, and a child.
struct Entry : Member<struct OfTarget>, Member<struct OfPage> {
  Pte bits = 0;
  Page* child = nullptr;
  Page* page = nullptr;  // That it is in.
};

// What a page stands for. One guest table has a shadow for each level at which it is used.
struct Role {
  Gfn gfn;
  int level;
  // Stands for no guest table: it breaks up a large page that begins at `gfn`.
  bool splinter = false;
  bool global = false;  // Of a splinter.

  bool operator==(const Role&) const = default;
};

struct Page : Member<struct OfFrame>, Member<struct OfPool> {
  explicit Page(Format format) : entries(format.entries_per_table()) {
    for (Entry& entry : entries) entry.page = this;
  }
  Page(const Page&) = delete;
  Page& operator=(const Page&) = delete;

  Pte address() const { return reinterpret_cast<uintptr_t>(this); }

  Role role = {};
  uint32_t pins = 0;
  uint32_t writes_since_use = 0;
  std::vector<Entry> entries;
  List<Entry, OfPage> present;
  List<Entry, OfTarget> parents;
};

// What a CPU finds by walking from `root`: a leaf with the rights of the whole walk, or 0.
inline Pte WalkShadow(Format format, const Page& root, VirtualAddress address) {
  const Page* page = &root;
  Pte rights = kAllRights;
  for (int level = format.root_level;; --level) {
    const Entry& entry = page->entries[format.IndexAt(address, level)];
    if (!(entry.bits & kPresent)) return 0;
    rights = Narrow(rights, entry.bits);
    if (level == 1) return (entry.bits & (kAddress | kGlobal)) | rights;
    page = entry.child;
  }
}

}  // namespace kvmcore::shadow
