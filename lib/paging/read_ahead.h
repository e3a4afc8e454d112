// Guesses from faults which pages come next. It follows several ascending streams at once: a fault
// that carries one on widens its window, and any other begins a new one with no window at all, in
// the place of the stalest. So scatter soon leaves nothing being read ahead. Thread-compatible.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "paging/page_table.h"

namespace kvmcore {

class ReadAhead {
 public:
  struct Advice {
    PageRun passed;  // Pages that the stream has evidently gone through.
    PageRun wanted;  // Begins with the faulting page.
  };

  ReadAhead(uint64_t pages, uint64_t block_size) : pages_(pages), block_size_(block_size) {}

  Advice OnFault(uint64_t page, uint64_t max_window) {
    auto* found = std::ranges::find_if(streams_, [&](const Stream& stream) {
      return stream.window != 0 && stream.fault < page && page <= stream.goal;
    });
    const bool carries_on = found != streams_.end();
    if (!carries_on) *--found = {.fault = page};
    std::rotate(streams_.begin(), found, found + 1);

    Stream& stream = streams_.front();
    const PageRun passed = {stream.fault, page - stream.fault};
    stream.fault = page;
    stream.window = carries_on ? std::min(stream.window * 4, max_window) : 1;
    // Once it is wide enough, in whole blocks, which can be huge pages.
    const uint64_t alignment = stream.window >= block_size_ ? block_size_ : 1;
    stream.goal = std::min(AlignUp(page + stream.window, alignment), pages_);
    stream.next = std::clamp(stream.next, page + 1, stream.goal);
    return {passed, {page, stream.goal - page}};
  }

  // Offers `bring` the next run of the freshest stream that wants one. It answers with how many
  // pages it has dealt with, and that is returned.
  template <typename Bring>
  uint64_t Advance(const Bring& bring) {
    for (Stream& stream : streams_) {
      if (stream.next == stream.goal) continue;
      const uint64_t count = bring(PageRun{stream.next, stream.goal - stream.next});
      stream.next += count;
      return count;
    }
    return 0;
  }

 private:
  struct Stream {
    uint64_t fault = 0;  // The latest.
    uint64_t next = 0;   // [next, goal) has yet to be asked for.
    uint64_t goal = 0;
    uint64_t window = 0;
  };

  const uint64_t pages_;
  const uint64_t block_size_;
  std::array<Stream, 32> streams_;  // Freshest first.
};

}  // namespace kvmcore
