// How the host tells the `pacer` guest what to do, and hears from it.
#pragma once

#include <cstdint>

namespace guest {

// Round and round, the guest puts the number of each write in the first word of a page: write n
// goes to page n modulo `pages`. So its memory shows whether it is all of one instant.
struct Pace {
  static constexpr uint64_t kAddress = 0x1f0000;
  static constexpr uint64_t kFirstPage = 0x200000;

  // The host's.
  uint64_t pages;  // With none, it writes nothing.
  uint64_t question;
  // The guest's. It sets `answer` to `question` between any two writes.
  uint64_t answer;
  uint64_t writes;
  uint64_t longest_gap;   // Between two of its steps, in ticks of the TSC. A question resets it.
  uint64_t reported_gap;  // What that was before the latest question.
};

}  // namespace guest
