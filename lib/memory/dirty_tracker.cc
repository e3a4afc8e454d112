#include "kvmcore/memory/dirty_tracker.h"

#include "memory/page_set.h"
#include "memory/slot_table.h"

namespace kvmcore {

DirtyTracker::DirtyTracker(SlotTable& table) : table_(table), pages_(std::make_unique<PageSet>()) {
  table_.PullDirtyLogs([&](DirtyLog& log) { log.Add(*pages_); });
}

DirtyTracker::~DirtyTracker() {
  table_.PullDirtyLogs([&](DirtyLog& log) { log.Remove(*pages_); });
}

std::vector<GuestRange> DirtyTracker::Take() {
  std::vector<GuestRange> runs;
  table_.PullDirtyLogs([&](DirtyLog& /*log*/) { runs = pages_->Take(); });
  return runs;
}

}  // namespace kvmcore
