// What the pager and the virtqueues need from a `GuestMemory`, and embedders do not.
#pragma once

#include "base/iovecs.h"
#include "kvmcore/memory/guest_memory.h"
#include "memory/failure_latch.h"
#include "memory/pieces.h"
#include "memory/pin_table.h"

namespace kvmcore {

struct MemoryInternals {
  static PinTable& pins(GuestMemory& memory) { return *memory.pins_; }
  static FailureLatch& latch(GuestMemory& memory) { return *memory.latch_; }

  // Counts `range` as written, in every slot that maps it.
  static void MarkDirty(const MemoryView& view, HostRange range) { view.set_.MarkDirty(range); }
  static void MarkDirty(GuestMemory& memory, HostRange range) { MarkDirty(memory.View(), range); }

  // Finds where `ranges` lie. They stay mapped while `view` lives, but a pager may evict them.
  static absl::Status Locate(const MemoryView& view, std::span<const GuestRange> ranges,
                             Access access, Iovecs& buffers) {
    buffers.clear();
    const auto append = [&](const Piece& piece) {
      buffers.push_back({piece.bytes.data(), piece.bytes.size()});
    };
    for (const GuestRange& range : ranges) {
      RETURN_IF_ERROR(ForEachPiece(view.set_, range, access, append));
    }
    return absl::OkStatus();
  }
};

}  // namespace kvmcore
