// The host's side of the `toucher` guest.
#pragma once

#include <cstddef>
#include <thread>

#include "guests/toucher.h"
#include "kvmcore/memory/guest_memory.h"
#include "support/must.h"

namespace kvmcore {

class Toucher {
 public:
  explicit Toucher(GuestMemory& memory) : memory_(memory) {}

  // The guest must have begun on the previous order.
  void Order(GuestRange range) {
    Set(offsetof(guest::TouchOrder, address), range.start.value());
    Set(offsetof(guest::TouchOrder, pages), range.size / kFrameSize);
    Set(offsetof(guest::TouchOrder, number), ++number_);
  }
  // Waits until the guest has made a whole pass under the latest order.
  void Await() const {
    while (Get(offsetof(guest::TouchOrder, finished)) != number_) std::this_thread::yield();
  }
  void Touch(GuestRange range) {
    Order(range);
    Await();
  }
  uint64_t passes() const { return Get(offsetof(guest::TouchOrder, passes)); }

 private:
  static constexpr GuestAddress kOrder{guest::TouchOrder::kAddress};

  uint64_t Get(size_t field) const { return Must(memory_.View().Load<uint64_t>(kOrder + field)); }
  void Set(size_t field, uint64_t value) { Must(memory_.View().Store(kOrder + field, value)); }

  GuestMemory& memory_;
  uint64_t number_ = 0;
};

}  // namespace kvmcore
