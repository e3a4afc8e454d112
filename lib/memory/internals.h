// What the pager needs from a `GuestMemory`, and embedders do not.
#pragma once

#include "kvmcore/memory/guest_memory.h"
#include "memory/failure_latch.h"
#include "memory/pin_table.h"

namespace kvmcore {

struct MemoryInternals {
  static PinTable& pins(GuestMemory& memory) { return *memory.pins_; }
  static FailureLatch& latch(GuestMemory& memory) { return *memory.latch_; }

  // Counts `range` as written, in every slot that maps it.
  static void MarkDirty(GuestMemory& memory, HostRange range) {
    memory.View().set_.MarkDirty(range);
  }
};

}  // namespace kvmcore
