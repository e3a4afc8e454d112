// The host's answer to a page fault: it builds the shadow of what the guest's tables allow.
#pragma once

#include "kvmcore/memory/memory_view.h"
#include "mmu/shadow/pool.h"

namespace kvmcore::shadow {

// The most pages that one fault adds.
inline constexpr uint32_t kPagesPerFault = kMaxLevels - 1;

struct Fault {
  enum Cause : uint8_t {
    kGuest,  // The guest's own to handle, or an access to no memory.
    kShadow,
    kAccessedDirty,
    kTableWrite,  // Cannot be retried: the host makes the write, at `target`.
  };

  Cause cause;
  GuestAddress target = {};
  uint32_t pages_recycled = 0;
};

Fault HandleFault(const MemoryView& memory, Pool& pool, Page& root, VirtualAddress address,
                  Intent intent);

}  // namespace kvmcore::shadow
