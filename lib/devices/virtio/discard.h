// Gives guest memory back to the host.
#pragma once

#include <functional>

#include "kvmcore/memory/guest_memory.h"
#include "kvmcore/paging/pager.h"

namespace kvmcore::virtio {

// Memory that is not the kernel's to drop, and what discards it instead, as `Pager::Discard` does.
struct ManagedMemory {
  // `pager` may be null.
  static ManagedMemory Of(Pager* pager);

  HostRange range = {};
  std::function<absl::Status(HostRange)> discard = {};
};

// Frees the whole host pages in `range`, and counts them as written.
absl::Status DiscardRange(GuestMemory& memory, const ManagedMemory& managed, GuestRange range);

// The same for whole pages, whether or not a slot has them.
absl::Status DiscardPages(GuestMemory& memory, const ManagedMemory& managed,
                          const HostMemory& pages);

}  // namespace kvmcore::virtio
