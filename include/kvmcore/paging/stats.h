// What a pager has done. Plain data.
#pragma once

#include <array>
#include <cstdint>

namespace kvmcore {

struct PagerStats {
  // Host memory that holds the guest's pages, those on their way in or out included.
  uint64_t resident_bytes = 0;

  uint64_t faults = 0;
  uint64_t merged_faults = 0;  // Those for a page that was already on its way.
  // Element i counts the waits for a page that took under 2^i microseconds, and no less than half
  // that, from the pager's hearing of the fault. The last also counts all longer ones.
  std::array<uint64_t, 24> fault_latency = {};

  // The rest count pages.
  uint64_t loaded = 0;  // Read from the source or from swap.
  uint64_t zero_filled = 0;
  uint64_t second_chances = 0;  // Came back from the staging area, with no I/O.
  uint64_t read_ahead = 0;      // Brought in before anyone asked.
  // Touching a present page leaves no trace. So a page counts as used once a fault lands on it or
  // carries its run on beyond it, and as wasted if it is evicted or discarded before that.
  uint64_t read_ahead_used = 0;
  uint64_t read_ahead_wasted = 0;
  uint64_t evicted = 0;
  uint64_t evicted_zeros = 0;  // Those of `evicted` that needed no write, being zeros.
  uint64_t evicted_clean = 0;  // Those that needed none, being as the source has them.

  uint64_t swapped_bytes = 0;         // Of the pages that are only in swap just now.
  uint64_t stalled_microseconds = 0;  // The time in which anyone has been waiting for a page.
};

}  // namespace kvmcore
