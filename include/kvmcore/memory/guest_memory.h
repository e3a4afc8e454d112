// A guest's physical address space, and the one door into it. Knows nothing of KVM. Thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "kvmcore/base/address.h"
#include "kvmcore/base/units.h"
#include "kvmcore/memory/dirty_tracker.h"
#include "kvmcore/memory/memory_view.h"
#include "kvmcore/memory/pin.h"
#include "kvmcore/memory/slot.h"

namespace kvmcore {

// The limits of one `GuestMemory`.
struct GuestMemoryOptions {
  uint32_t max_slots = 32764;           // KVM's limit on x86-64.
  uint64_t max_pinned_bytes = 256_MiB;  // At one time.
};

// Outlives its views, pins, trackers and listeners.
class GuestMemory {
 public:
  explicit GuestMemory(const GuestMemoryOptions& options = {});
  GuestMemory(const GuestMemory&) = delete;
  GuestMemory& operator=(const GuestMemory&) = delete;
  ~GuestMemory();

  // Readers, which never wait for writers.

  // The slots as they are now.
  MemoryView View() const;
  // One access in a view of its own.
  absl::Status Read(GuestAddress address, std::span<std::byte> bytes) const;
  absl::Status Write(GuestAddress address, std::span<const std::byte> bytes);
  // Holds `range` in place for I/O by the kernel. Fails past `max_pinned_bytes`. Under a pager it
  // waits until the pages are present.
  absl::StatusOr<Pin> PinRange(GuestRange range, Access access);

  // Writers, which take the writers' lock and wait for every older view to end. A change that
  // fails leaves the slots as they were.

  // Addresses and sizes are whole host pages, and slots do not overlap in the guest.
  absl::StatusOr<SlotId> Create(GuestAddress address, HostMemory host, SlotFlags flags = {});
  absl::Status Delete(SlotId id);
  absl::Status Move(SlotId id, GuestAddress address);
  absl::Status ChangeFlags(SlotId id, SlotFlags flags);
  // Makes all of `changes` in order, or none, for at most two waits. Returns the ids of the slots
  // created.
  absl::StatusOr<std::vector<SlotId>> Apply(std::span<const SlotChange> changes);

  // Begins a record of the writes to slots that have `log_dirty`.
  std::unique_ptr<DirtyTracker> TrackDirtyPages();

  // Tells `listener` of the present slots as creations, and then of every change.
  absl::Status AddListener(SlotListener& listener);
  void RemoveListener(SlotListener& listener);

 private:
  friend struct MemoryInternals;

  const std::unique_ptr<FailureLatch> latch_;
  const std::unique_ptr<SlotTable> slots_;
  const std::unique_ptr<PinTable> pins_;
};

}  // namespace kvmcore
