// Changes a memory's slots under readers that take no lock. Thread-safe.
//
// Two sets index the same slots. A writer edits the inactive set, swaps the two, waits for the
// readers of the old one to leave, and repeats its edits there.
//
// Invariants:
// (1) Readers reach only the active set, and only inside a section of `domain_`.
// (2) A set is edited only while it is inactive and a grace period has passed since it was active.
// (3) Between writers both sets hold the same nodes, none of them invalid, and own them jointly.
// (4) A node never changes. A change makes a new one, and the old is freed once it is in neither
//     set.
// (5) By the time a listener hears that a slot is deleted or moved, no reader is using it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "base/mutex.h"
#include "base/read_domain.h"
#include "memory/dirty_log.h"
#include "memory/slot_set.h"

namespace kvmcore {

class SlotTable {
 public:
  explicit SlotTable(uint32_t max_slots) : max_slots_(max_slots) {}
  ~SlotTable();

  ReadSection Enter() const { return domain_.Enter(); }
  // Valid until the caller's section ends.
  const SlotSet& active() const { return *active_.load(std::memory_order_seq_cst); }

  absl::StatusOr<std::vector<SlotId>> Apply(std::span<const SlotChange> changes);
  absl::Status AddListener(SlotListener& listener);
  void RemoveListener(SlotListener& listener);

  // Brings every tracker up to date, and calls `then` with the lock still held.
  void PullDirtyLogs(absl::FunctionRef<void(DirtyLog&)> then);

 private:
  // One node in the place of another. Either may be null.
  struct Step {
    // Whether the slot stays at its address, and is logged there before and after.
    bool ContinuesLog() const {
      return before && after && before->address == after->address && before->dirty && after->dirty;
    }

    SlotNode* before;
    SlotNode* after;
  };
  using Steps = absl::InlinedVector<Step, 1>;

  SlotSet& inactive() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return sets_[active_.load(std::memory_order_relaxed) == sets_.data() ? 1 : 0];
  }

  absl::StatusOr<Step> Plan(const SlotChange& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Steps PlanInvalidation(const Steps& steps) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Commit(const Steps& steps) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Notify(std::span<SlotListener* const> listeners, const Steps& steps)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void PullEndingLogs(const Steps& steps) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MarkBeginningLogs(const Steps& steps, bool undone) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Edit the inactive set.
  void Do(const Steps& steps) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Undo(const Steps& steps) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Makes the inactive set active, and waits until the other may be edited.
  void Swap() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::array<SlotSet, 2> sets_ = {SlotSet(0), SlotSet(1)};
  alignas(kFalseSharingRange) std::atomic<const SlotSet*> active_ = sets_.data();
  ReadDomain domain_;

  alignas(kFalseSharingRange) Mutex mutex_;
  const uint32_t max_slots_;
  uint64_t last_serial_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<SlotListener*> listeners_ ABSL_GUARDED_BY(mutex_);
  DirtyLog dirty_log_ ABSL_GUARDED_BY(mutex_);
  // Memory that a listener may still map, because it refused to undo a change.
  std::vector<HostMemory> stranded_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore
