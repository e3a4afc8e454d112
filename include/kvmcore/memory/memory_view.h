// A read-side section over a `GuestMemory`: one unchanging set of slots, and access to their bytes.
//
// Nothing here takes a lock or waits for a writer, and only an error allocates, though touching
// memory may fault. Writers wait for views, so keep one briefly, on one thread's stack. While you
// hold it, call nothing that takes the writers' lock: slot changes, dirty trackers, and adding or
// removing a listener such as a `Vm`. Pointers that a view returns die with it.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "kvmcore/base/address.h"
#include "kvmcore/base/read_section.h"
#include "kvmcore/memory/slot.h"

namespace kvmcore {

class FailureLatch;
class SlotSet;
class SlotTable;

// What can be accessed atomically.
template <typename T>
concept GuestWord = std::same_as<T, uint8_t> || std::same_as<T, uint16_t> ||
                    std::same_as<T, uint32_t> || std::same_as<T, uint64_t>;

// The slot that one thread, such as a vCPU's, last found in one memory. It may outlive views.
class SlotCache {
  friend class MemoryView;
  uint64_t generation_ = 0;
  const Slot* slot_ = nullptr;
  uint64_t first_frame_ = 0;
  uint64_t frames_ = 0;
};

// Made by `GuestMemory::View`.
class MemoryView {
 public:
  using SlotVisitor = absl::FunctionRef<void(const Slot&)>;

  // Copies across slot borders. If any byte is out of reach, nothing is copied. Once a pager of
  // this memory has failed, so do these and the atomics.
  absl::Status Read(GuestAddress address, std::span<std::byte> bytes) const;
  absl::Status Write(GuestAddress address, std::span<const std::byte> bytes) const;

  // Atomic access to an aligned word. Loads acquire and stores release.
  template <GuestWord T>
  absl::StatusOr<T> Load(GuestAddress address) const;
  template <GuestWord T>
  absl::Status Store(GuestAddress address, T value) const;
  // Returns what was there, which is `expected` if the exchange took place.
  template <GuestWord T>
  absl::StatusOr<T> CompareExchange(GuestAddress address, T expected, T desired) const;

  // The bytes from `address` to the end of its slot; none if it is in a hole. Reading them
  // directly does not notice a pager's failure.
  std::span<const std::byte> Translate(GuestAddress address) const;

  // Null if there is no such slot. No look-up finds a slot that is being deleted or moved.
  const Slot* Find(Gfn gfn) const;
  const Slot* Find(Gfn gfn, SlotCache& cache) const {
    const bool is_in_it = gfn.value() - cache.first_frame_ < cache.frames_;
    return is_in_it && cache.generation_ == generation_ ? cache.slot_ : Refill(gfn, cache);
  }
  const Slot* Find(SlotId id) const;
  // In a hole, the nearer neighbour. Null only if there are no slots.
  const Slot* FindNearest(Gfn gfn) const;

  // Visits slots in order of guest address: all, or those that overlap `range`.
  void ForEachSlot(SlotVisitor visit) const;
  void ForEachSlot(GuestRange range, SlotVisitor visit) const;
  // Visits the slots that map any of `range`, aliases included, in order of host address.
  void ForEachSlot(HostRange range, SlotVisitor visit) const;

  // Grows with every change. Two views of a memory with one generation have the same slots.
  uint64_t generation() const { return generation_; }
  size_t slot_count() const;
  uint64_t total_bytes() const;  // In all of the slots.

 private:
  friend class GuestMemory;
  friend struct MemoryInternals;
  MemoryView(const SlotTable& table, const FailureLatch& latch);
  const Slot* Refill(Gfn gfn, SlotCache& cache) const;

  ReadSection section_;
  const SlotSet& set_;
  const uint64_t generation_;
  const FailureLatch& latch_;
};

}  // namespace kvmcore
