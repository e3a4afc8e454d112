// Memslots, which place host memory at guest addresses; changes to them; and who hears of those.
#pragma once

#include <cstdint>
#include <span>
#include <variant>

#include <absl/status/status.h>

#include "kvmcore/base/address.h"
#include "kvmcore/memory/host_memory.h"

namespace kvmcore {

// Names one slot for ever: the id of a deleted slot never matches a later one.
struct SlotId {
  uint32_t number = 0;  // KVM's slot number. Small, and used again.
  uint64_t serial = 0;  // Never used again.

  bool operator==(const SlotId&) const = default;
};

// How a slot may be used.
struct SlotFlags {
  bool read_only = false;  // A guest's write exits as MMIO, and the host's is refused.
  bool log_dirty = false;  // Writes are logged. The only flag that can change.
  bool kvm_only = false;   // Listeners and look-ups see the slot; host accesses find a hole.

  bool operator==(const SlotFlags&) const = default;
};

// `host`, as the guest sees it from `address` on.
struct Slot {
  SlotId id;
  GuestAddress address;
  HostMemory host;
  SlotFlags flags;

  GuestRange range() const { return {address, host.size()}; }
};

// For `GuestMemory::Apply`. Each holds the arguments of the method that it is named after.
struct CreateSlot {
  GuestAddress address;
  HostMemory host;
  SlotFlags flags = {};
};
struct DeleteSlot {
  SlotId id;
};
struct MoveSlot {
  SlotId id;
  GuestAddress address;
};
struct ChangeSlotFlags {
  SlotId id;
  SlotFlags flags;
};
using SlotChange = std::variant<CreateSlot, DeleteSlot, MoveSlot, ChangeSlotFlags>;

// Keeps a copy of the slots elsewhere, as `Vm` does in the kernel. Calls come one at a time, under
// the writers' lock: a listener may take a view, but must not call anything that takes that lock.
class SlotListener {
 public:
  virtual ~SlotListener() = default;

  // `before` is null for a creation, `after` for a deletion. An error vetoes the change, and the
  // rest of its batch is then undone by calls with the two swapped, which should not fail.
  virtual absl::Status OnSlotChange(const Slot* before, const Slot* after) = 0;

  // For a slot with `log_dirty`: sets a bit for each host page that was written behind the
  // memory's back since the last call, lowest page first. After an error all count as written.
  virtual absl::Status TakeDirtyLog(const Slot& /*slot*/, std::span<uint64_t> /*bitmap*/) {
    return absl::OkStatus();
  }
};

}  // namespace kvmcore
