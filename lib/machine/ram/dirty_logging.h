// Logs writes to a machine's RAM for as long as anyone wants to know of them. Logging costs the
// guest its huge pages, so it is on only while it is held. Thread-safe.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "kvmcore/memory/guest_memory.h"

namespace kvmcore {

class DirtyLogging {
 public:
  // Each has a record of its own, so holders do not disturb each other.
  class Holder {
   public:
    Holder(const Holder&) = delete;
    Holder& operator=(const Holder&) = delete;
    ~Holder();

    // The pages that were written since the last call, or since it was made, as sorted runs.
    absl::StatusOr<std::vector<GuestRange>> Take();

   private:
    friend class DirtyLogging;
    explicit Holder(DirtyLogging& logging) : logging_(logging) { ++logging_.holders_; }

    DirtyLogging& logging_;
    std::unique_ptr<DirtyTracker> tracker_;
  };

  explicit DirtyLogging(GuestMemory& memory) : memory_(memory) {}

  absl::StatusOr<std::unique_ptr<Holder>> Hold();
  SlotFlags flags_for_a_new_slot() const { return {.log_dirty = holders_ != 0}; }

 private:
  absl::Status UpdateSlots();

  GuestMemory& memory_;
  std::atomic<size_t> holders_ = 0;
};

}  // namespace kvmcore
