// A direct walk of a guest's own tables.
#pragma once

#include <array>
#include <optional>

#include "kvmcore/memory/memory_view.h"
#include "mmu/shadow/format.h"

namespace kvmcore::shadow {

struct GuestWalk {
  struct Step {
    GuestAddress where;
    Pte entry;
  };

  // Does to the tables what a CPU would on an access. Returns whether any bit was missing.
  bool SetAccessedAndDirty(const MemoryView& memory, bool write);

  Format format;
  std::array<Step, kMaxLevels + 1> steps;  // By level, from `leaf_level` up.
  int leaf_level;
  Pte rights;
  GuestAddress target;
};

// Nothing if an entry is absent, has a reserved bit set or lies outside memory. Changes no entry.
std::optional<GuestWalk> WalkGuest(const MemoryView& memory, Format format, Gfn root,
                                   VirtualAddress address);

// An entry outside memory reads as absent, and a write to it is lost.
Pte ReadEntry(const MemoryView& memory, Format format, GuestAddress where);
void WriteEntry(const MemoryView& memory, Format format, GuestAddress where, Pte entry);

}  // namespace kvmcore::shadow
