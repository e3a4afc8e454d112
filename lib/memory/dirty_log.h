// Reading a log clears it, so one reader pulls the host's and the listeners' logs and hands a copy
// to each tracker. Thread-compatible; `SlotTable` keeps it under the writers' lock.
#pragma once

#include <span>
#include <vector>

#include "memory/slot_set.h"

namespace kvmcore {

class PageSet;

class DirtyLog {
 public:
  void Add(PageSet& tracker) { trackers_.push_back(&tracker); }
  void Remove(PageSet& tracker) { std::erase(trackers_, &tracker); }

  // Does nothing for a slot that is not logged.
  void Pull(const SlotNode& slot, std::span<SlotListener* const> listeners);
  void Mark(GuestRange range);

 private:
  std::vector<PageSet*> trackers_;
};

}  // namespace kvmcore
