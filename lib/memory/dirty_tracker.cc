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
  table_.PullDirtyLogs([&](DirtyLog& /*log*/) {
    runs.reserve(pages_->iterative_size());
    for (const auto& run : *pages_) {
      runs.push_back({GuestAddress(run.lower()), run.upper() - run.lower()});
    }
    pages_->clear();
  });
  return runs;
}

}  // namespace kvmcore
