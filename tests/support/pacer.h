// The host's side of the `pacer` guest.
#pragma once

#include <cstddef>
#include <thread>

#include "guests/pacer.h"
#include "kvmcore/memory/guest_memory.h"
#include "support/must.h"

namespace kvmcore {

class Pacer {
 public:
  static constexpr GuestAddress kFirstPage{guest::Pace::kFirstPage};

  explicit Pacer(GuestMemory& memory) : memory_(memory) {}

  void KeepWriting(uint64_t bytes) { Set(offsetof(guest::Pace, pages), bytes / kFrameSize); }
  uint64_t writes() const { return Get(offsetof(guest::Pace, writes)); }
  // Waits until the guest has written each of its pages again.
  void AwaitARound() const {
    const uint64_t end = writes() + Get(offsetof(guest::Pace, pages)) + 1;
    while (writes() < end) Nap();
  }

  // Waits for an answer, which is the longest gap in its running since the last, in ticks.
  uint64_t Ask() {
    const uint64_t question = Get(offsetof(guest::Pace, question)) + 1;
    Set(offsetof(guest::Pace, question), question);
    while (Get(offsetof(guest::Pace, answer)) != question) Nap();
    return Get(offsetof(guest::Pace, reported_gap));
  }

  // For a guest that stands still, after a round. Counts the pages that do not hold their last
  // write.
  uint64_t CountStalePages() const {
    const uint64_t pages = Get(offsetof(guest::Pace, pages));
    const uint64_t last = writes();
    uint64_t stale = 0;
    for (uint64_t number = last - pages + 1; number <= last; ++number) {
      const uint64_t word =
          Must(memory_.View().Load<uint64_t>(kFirstPage + number % pages * kFrameSize));
      const bool is_the_next_write = word == last + 1 && word == number + pages;
      if (word != number && !is_the_next_write) ++stale;
    }
    return stale;
  }

 private:
  static constexpr GuestAddress kPace{guest::Pace::kAddress};

  static void Nap() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }
  uint64_t Get(size_t field) const { return Must(memory_.View().Load<uint64_t>(kPace + field)); }
  void Set(size_t field, uint64_t value) { Must(memory_.View().Store(kPace + field, value)); }

  GuestMemory& memory_;
};

}  // namespace kvmcore
