#include "memory/dirty_log.h"

#include <bit>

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
  for (size_t i = 0; i < words.size(); ++i) {
    for (uint64_t word = words[i]; word != 0;) {
      const int first = std::countr_zero(word);
      const int count = std::countr_one(word >> first);
      Mark({slot.address + (i * 64 + first) * page_size, count * page_size});
      word &= word + (uint64_t{1} << first);  // The carry clears the run.
    }
  }
}

void DirtyLog::Mark(GuestRange range) {
  for (PageSet* tracker : trackers_) {
    tracker->add(PageSet::interval_type(range.start.value(), range.end().value()));
  }
}

}  // namespace kvmcore
