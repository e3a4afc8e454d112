// Finds the slot at a guest address without chasing pointers or mispredicting a branch.
// Thread-compatible.
//
// It is a sorted array cut into leaves, so that an edit moves at most one leaf's entries. A
// directory, indexed by the address's high bits, narrows the choice of leaf to a short window.
// The searches that remain take a number of steps that does not depend on the address.
//
// Invariants:
// (1) There is always a leaf, and only a sole leaf is empty. Two neighbours together hold more
//     than half a leaf, which bounds memory.
// (2) Unused `starts` are `kNever`, and so are the `window_` entries that follow the last of
//     `firsts_`. `firsts_[0]` is 0, and every other is its leaf's first start.
// (3) An address belongs to one of the `window_` leaves from `directory_[BucketOf(address)]`. On
//     skewed layouts the window grows, at worst to a plain binary search over the leaves.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <absl/functional/function_ref.h>

namespace kvmcore {

struct SlotNode;

class FlatIndex {
 public:
  // Enough of a slot to translate without touching it.
  struct Entry {
    uint64_t reach = 0;  // How many bytes the host may access.
    std::byte* host = nullptr;
    SlotNode* slot = nullptr;
  };
  struct Found {
    uint64_t offset;  // Of the address from the entry's start. It wraps around if that is higher.
    const Entry& entry;
  };

  FlatIndex();

  // Adds an entry, or replaces the one with the same start.
  void Put(uint64_t start, const Entry& entry);
  void Erase(uint64_t start);

  // The last entry that starts at or below `address`. Failing that, some other or an empty one.
  [[gnu::always_inline]] Found Floor(uint64_t address) const {
    address = std::min(address, kNever - 1);
    if (few_) return few_->At(few_->Floor<kFew>(address), address);
    const Leaf& leaf = *leaves_[LeafOf(address)];
    return leaf.At(leaf.Floor(address), address);
  }

  // These go through the entries from `Floor(address)`, up or down, and return the first that
  // `stop_at` accepts, or null.
  using Test = absl::FunctionRef<bool(const Entry&)>;
  const Entry* SearchUp(uint64_t address, Test stop_at) const;
  const Entry* SearchDown(uint64_t address, Test stop_at) const;

 private:
  static constexpr uint64_t kNever = ~uint64_t{0};
  static constexpr size_t kLeafSize = 64;
  static constexpr size_t kFew = 16;

  struct alignas(64) Leaf {
    Leaf() { starts.fill(kNever); }

    template <size_t kSpan = kLeafSize>
    size_t Floor(uint64_t address) const {
      size_t at = 0;
#pragma GCC unroll 3
      for (size_t step = kSpan / 4; step != 0; step /= 4) {
        // Three independent comparisons halve the chain of dependent loads.
        at += step * (size_t{starts[at + step] <= address} + (starts[at + 2 * step] <= address) +
                      (starts[at + 3 * step] <= address));
      }
      return at;
    }
    Found At(size_t index, uint64_t address) const {
      return {.offset = address - starts[index], .entry = entries[index]};
    }
    // Moves the entries from `from` onward to the end of `other`.
    void MoveTail(size_t from, Leaf& other);

    std::array<uint64_t, kLeafSize> starts;
    std::array<Entry, kLeafSize> entries;
    size_t size = 0;
  };

  size_t BucketOf(uint64_t address) const {
    // A mask, because the compiler makes a branch of std::max, and the branch is unpredictable.
    const uint64_t offset = (address - base_) & -uint64_t{address >= base_};
    return std::min(offset >> shift_, last_bucket_);
  }

  size_t LeafOf(uint64_t address) const {
    size_t at = directory_[BucketOf(address)];
    for (size_t step = window_ / 2; step > 1; step /= 2) {
      at += step & -size_t{firsts_[at + step] <= address};
    }
    return at + (firsts_[at + 1] <= address);
  }

  void Split(size_t leaf, size_t kept);
  bool MergeIfSparse(size_t left);
  bool NoteFirst(size_t leaf);
  void RebuildDirectory();
  void NoteIfFew() {
    few_ = leaves_.size() == 1 && leaves_[0]->size <= kFew ? leaves_[0].get() : nullptr;
  }

  const Leaf* few_ = nullptr;  // The sole leaf while it is short, as it is for most guests.

  std::vector<std::unique_ptr<Leaf>> leaves_;
  std::vector<uint64_t> firsts_;
  std::vector<uint32_t> directory_;
  uint64_t base_ = 0;
  uint64_t shift_ = 0;
  size_t last_bucket_ = 0;
  size_t window_ = 2;  // A power of two, and no less.
};

}  // namespace kvmcore
