// One consumer's record of written pages. Trackers do not disturb each other. Thread-safe.
#pragma once

#include <memory>
#include <vector>

#include "kvmcore/base/address.h"

namespace kvmcore {

class SlotTable;
class PageSet;

// Covers the slots that have `log_dirty`, whether the guest or the host writes them. A range where
// logging begins, because a slot is created there, moves there or gets the flag, counts as written.
// Making, asking and destroying a tracker take the writers' lock, so do none while holding a view.
class DirtyTracker {
 public:
  DirtyTracker(const DirtyTracker&) = delete;
  DirtyTracker& operator=(const DirtyTracker&) = delete;
  ~DirtyTracker();

  // The pages written since the last call, or since the tracker was made, as sorted runs. Copy
  // them afterwards: a write that the copy may miss is in the next answer. Pages of a slot that has
  // since gone are included, and under a pin they count as written when it is released.
  std::vector<GuestRange> Take();

 private:
  friend class GuestMemory;
  explicit DirtyTracker(SlotTable& table);

  SlotTable& table_;
  const std::unique_ptr<PageSet> pages_;
};

}  // namespace kvmcore
