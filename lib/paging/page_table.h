// The state of every page of a pager, in one byte each. Only the pager's thread changes it; any
// thread may `Get`.
//
//        .------------------------------ written ------------------------------.
//        v                                                                     |
//     absent --> loading --> resident --- front hand ---> staged -- back --> writing
//                             ^    ^                        |       hand       |
//                             |    '-------- fault ---------'                fault
//                             '---------- written ---------- rescued <---------'
//
// Zeros skip loading and writing.
//
// Invariants:
// (1) The guest's mapping has exactly the resident and rescued pages. Touching any other faults.
// (2) The staging area has exactly the staged, writing and rescued pages, and nobody writes there.
//     A page leaves the guest's mapping in one step, so no write can fall between.
// (3) An absent page's contents are at its `home`.
// (4) Only the end of its I/O takes a page out of loading, forgetting or rescued.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <vector>

#include "base/bits.h"
#include "base/mapping.h"
#include "kvmcore/memory/host_memory.h"

namespace kvmcore {

// Consecutive host pages, counted from the start of the pager's memory.
struct PageRun {
  uint64_t first = 0;
  uint64_t count = 0;

  uint64_t end() const { return first + count; }
  uint64_t offset() const { return first * HostPageSize(); }
  uint64_t bytes() const { return count * HostPageSize(); }
};

enum class PageState : uint8_t {
  kAbsent,
  kLoading,
  kResident,
  kStaged,
  kWriting,
  kRescued,
  kForgetting,  // Discarded, and its swap space is being freed. Absent afterwards.
};

enum class Home : uint8_t {
  kSource,
  kSourceAgain,  // It was the same when it was evicted, but may have differed in between.
  kSwap,
  kZeros,
};

struct PageInfo {
  PageState state : 3;
  Home home : 2;
  uint8_t age : 2;  // How many more times the front hand passes over a resident page.
  bool ahead : 1;   // Read ahead, and not known to have been used.

  bool is_at_home_in_source() const { return home == Home::kSource || home == Home::kSourceAgain; }
  bool present() const { return state == PageState::kResident || state == PageState::kRescued; }
};

class PageTable {
 public:
  // `zeros` has a byte for each page. Parts that are never reached cost no memory.
  PageTable(uint64_t pages, HostMemory zeros)
      : size_(pages),
        infos_(std::move(zeros)),
        blocks_(DivideUp(pages, block_size_)),
        reached_(blocks_.size()) {
    totals_[Index(PageState::kAbsent)] = pages;
  }

  uint64_t size() const { return size_; }
  // The pages in a block, which is what one huge page holds.
  uint64_t block_size() const { return block_size_; }
  PageRun RestOfBlock(uint64_t page) const {
    return {page, std::min(AlignUp(page + 1, block_size_), size_) - page};
  }

  PageInfo Get(uint64_t page) const { return At(page).load(std::memory_order_relaxed); }

  // The longest start of `run` whose pages all satisfy `matches(PageInfo)`.
  template <typename Predicate>
  PageRun Prefix(PageRun run, const Predicate& matches) const {
    uint64_t count = 0;
    while (count < run.count && matches(Get(run.first + count))) ++count;
    return {run.first, count};
  }

  // Calls `change(PageInfo&)` for each page.
  template <typename Change>
  void Update(PageRun run, const Change& change) {
    for (uint64_t page = run.first; page < run.end(); ++page) {
      PageInfo info = Get(page);
      Count(page, info, -1);
      change(info);
      Count(page, info, +1);
      reached_[page >> block_shift_] = true;
      At(page).store(info, std::memory_order_relaxed);
    }
  }
  void Set(PageRun run, PageState state) {
    Update(run, [=](PageInfo& info) { info.state = state; });
  }

  uint64_t total(PageState state) const { return totals_[Index(state)]; }
  uint64_t only_in_swap() const { return only_in_swap_; }
  // If not, each page of the block around `page` is still absent, with its contents in the source.
  bool BlockWasReached(uint64_t page) const { return reached_[page >> block_shift_]; }
  // Whether the block around `page` has any in `state`, which is resident or staged.
  bool BlockHas(uint64_t page, PageState state) const {
    return blocks_[page >> block_shift_][Index(state) - Index(PageState::kResident)] != 0;
  }

  // The pages of host memory in use. A rescued page has two copies.
  uint64_t held() const {
    using enum PageState;
    return size_ - total(kAbsent) - total(kForgetting) + total(kRescued);
  }

 private:
  static constexpr size_t Index(PageState state) { return static_cast<size_t>(state); }

  std::atomic_ref<PageInfo> At(uint64_t page) const {
    return std::atomic_ref(reinterpret_cast<PageInfo*>(infos_.data())[page]);
  }

  void Count(uint64_t page, PageInfo info, int change) {
    const PageState state = info.state;
    if (state == PageState::kAbsent && info.home == Home::kSwap) only_in_swap_ += change;
    totals_[Index(state)] += change;
    if (state != PageState::kResident && state != PageState::kStaged) return;
    blocks_[page >> block_shift_][Index(state) - Index(PageState::kResident)] += change;
  }

  const uint64_t size_;
  const uint64_t block_size_ = HugePageSize() / HostPageSize();
  const int block_shift_ = std::countr_zero(block_size_);
  const HostMemory infos_;
  std::vector<std::array<uint16_t, 2>> blocks_;
  std::vector<bool> reached_;  // By block.
  std::array<uint64_t, 7> totals_{};
  uint64_t only_in_swap_ = 0;
};

}  // namespace kvmcore
