#include "memory/dirty_log.h"

#include "memory/page_set.h"

namespace kvmcore {

void DirtyLog::Pull(const SlotNode& slot, std::span<SlotListener* const> listeners) {
  if (!slot.dirty) return;
  std::vector<uint64_t> words = slot.dirty->Take();
  for (SlotListener* listener : listeners) {
    // With a log lost, the only safe answer is that any page may have been written.
    if (!listener->TakeDirtyLog(slot, words).ok()) Mark(slot.range());
  }

  const uint64_t page_size = HostPageSize();
  ForEachRun(words, [&](uint64_t first, uint64_t count) {
    Mark({slot.address + first * page_size, count * page_size});
  });
}

void DirtyLog::Mark(GuestRange range) {
  for (PageSet* tracker : trackers_) tracker->Add(range);
}

}  // namespace kvmcore
