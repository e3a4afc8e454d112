// The slots and the steps of Linux's memslot_perf_test.
//
// Beside the guest's own RAM, the slots share an area evenly, and the last takes what is left over.
// The area's first page is not tested. There each slot is a mapping of its own, so the host drops a
// range of pages one slot's piece at a time, and each drop asks which slots cover that piece.
#pragma once

#include <algorithm>

#include "harness/stopwatch.h"
#include "memslot/rigs.h"

namespace kvmcore::bench::memslot {

// What the other thread touches while a test runs.
enum class Company : uint8_t { kItsOwnRam, kTheMovingSlot, kBelowTheMovingSlot };

// Each test returns the seconds that one of its operations took.
template <typename Rig>
class Scene {
 public:
  Scene(uint64_t tested_size, size_t slots)
      : tested_size_(tested_size),
        shares_(slots - 1),
        share_size_(AlignDown(host_.size() / shares_, kFrameSize)) {}

  // For each slot created.
  double Setup() {
    rig_.Use(kOwnPage);
    Must(rig_.slots().Create(GuestAddress(0), rig_.boot_ram()));
    const Stopwatch stopwatch;
    for (uint64_t start = 0; start < host_.size(); start = EndOfShareAt(start)) {
      last_slot_ =
          Must(rig_.slots().Create(kArea + start, host_.Slice(start, EndOfShareAt(start) - start)));
    }
    const double seconds = stopwatch.Seconds();
    rig_.Rest();
    return seconds / static_cast<double>(shares_);
  }

  // The guest touches one half while the host drops the other. For each page mapped.
  double Map() {
    const uint64_t half = tested_size_ / 2;
    const uint64_t touched = NextPart(half);
    const Stopwatch stopwatch;
    rig_.BeginTouching({kArea + kFrameSize + touched, half});
    Drop(half - touched, half);
    rig_.FinishTouching();
    return stopwatch.Seconds() * kFrameSize / static_cast<double>(half);
  }

  // The guest has mapped only the first of the pages. For each `step` dropped.
  double Unmap(uint64_t step) {
    constexpr uint64_t kPartSize = 8_MiB;  // The array would take over a second for the whole.
    const uint64_t part = NextPart(kPartSize);
    rig_.Populate({kArea + kFrameSize + part, kFrameSize});
    const Stopwatch stopwatch;
    for (uint64_t offset = 0; offset < kPartSize; offset += step) Drop(part + offset, step);
    return stopwatch.Seconds() * static_cast<double>(step) / kPartSize;
  }

  // The last slot goes past the area's end, and back. For each move.
  double Move() {
    const Stopwatch stopwatch;
    Must(rig_.slots().Move(last_slot_, kArea + host_.size()));
    Must(rig_.slots().Move(last_slot_, home_of_last_slot()));
    return stopwatch.Seconds() / 2;
  }

  // Leaves the whole area unmapped, and the other thread at work.
  void Begin(Company company) {
    constexpr uint64_t kSize = 50 * kFrameSize;
    rig_.Discard(host_, 0, host_.size());
    switch (company) {
      case Company::kItsOwnRam:
        return rig_.Use(kOwnPage);
      case Company::kTheMovingSlot:
        return rig_.Use({home_of_last_slot() - kSize / 2, kSize});
      case Company::kBelowTheMovingSlot:
        return rig_.Use({home_of_last_slot() - kSize, kSize});
    }
  }
  void End() { rig_.Rest(); }

 private:
  static constexpr GuestAddress kArea{1_GiB};
  static constexpr GuestRange kOwnPage = {GuestAddress(0x180000), kFrameSize};

  GuestAddress home_of_last_slot() const { return kArea + (shares_ - 1) * share_size_; }

  uint64_t EndOfShareAt(uint64_t offset) const {
    const uint64_t next = offset / share_size_ + 1;
    return next < shares_ ? next * share_size_ : host_.size();
  }

  uint64_t NextPart(uint64_t size) {
    return part_ = (AlignDown(part_, size) + size) % tested_size_;
  }

  // `offset` counts from the first page that is tested.
  void Drop(uint64_t offset, uint64_t size) {
    const uint64_t end = kFrameSize + offset + size;
    for (uint64_t start = kFrameSize + offset; start < end;) {
      const bool is_one_page = end - start == kFrameSize;
      const uint64_t piece = (is_one_page ? end : std::min(end, EndOfShareAt(start))) - start;
      size_t found = 0;
      rig_.slots().View().ForEachSlot(HostRange{host_.range().start + start, piece},
                                      [&](const auto& /*slot*/) { ++found; });
      if (found != 1) throw std::runtime_error("a piece is not in exactly one slot");
      rig_.Discard(host_, start, piece);
      start += piece;
    }
  }

  const uint64_t tested_size_;
  const HostMemory host_ = Must(HostMemory::Anonymous(tested_size_ + kFrameSize, PageSize::kBase));
  const uint64_t shares_;
  const uint64_t share_size_;
  Rig rig_;
  SlotId last_slot_;
  uint64_t part_ = 0;
};

}  // namespace kvmcore::bench::memslot
