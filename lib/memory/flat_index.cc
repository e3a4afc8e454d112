#include "memory/flat_index.h"

#include <bit>
#include <numeric>
#include <utility>

namespace kvmcore {

FlatIndex::FlatIndex() : firsts_{0} {
  leaves_.push_back(std::make_unique<Leaf>());
  RebuildDirectory();
}

void FlatIndex::Put(uint64_t start, const Entry& entry) {
  const size_t index = LeafOf(start);
  Leaf& leaf = *leaves_[index];
  size_t at = leaf.Floor(start);
  if (leaf.starts[at] != start) {
    if (leaf.size == kLeafSize) {
      // Slots are mostly added in rising order, and halving would leave every leaf half empty.
      const bool appends = index + 1 == leaves_.size() && at + 1 == kLeafSize;
      Split(index, appends ? kLeafSize - 4 : kLeafSize / 2);
      Put(start, entry);
      return;
    }
    if (leaf.starts[at] < start) ++at;
    ++leaf.size;
    std::shift_right(leaf.starts.begin() + at, leaf.starts.begin() + leaf.size, 1);
    std::shift_right(leaf.entries.begin() + at, leaf.entries.begin() + leaf.size, 1);
  }
  // Only the first leaf can get a new first entry, and `firsts_[0]` does not follow it.
  leaf.starts[at] = start;
  leaf.entries[at] = entry;
  NoteIfFew();
}

void FlatIndex::Erase(uint64_t start) {
  const size_t index = LeafOf(start);
  Leaf& leaf = *leaves_[index];
  const size_t at = leaf.Floor(start);
  std::shift_left(leaf.starts.begin() + at, leaf.starts.begin() + leaf.size, 1);
  std::shift_left(leaf.entries.begin() + at, leaf.entries.begin() + leaf.size, 1);
  --leaf.size;
  leaf.starts[leaf.size] = kNever;
  leaf.entries[leaf.size] = {};

  const bool merged_right = MergeIfSparse(index);
  const bool merged_left = index != 0 && MergeIfSparse(index - 1);
  const bool bucket_changed = !merged_left && NoteFirst(index);
  if (merged_right || merged_left || bucket_changed) RebuildDirectory();
  NoteIfFew();
}

const FlatIndex::Entry* FlatIndex::SearchUp(uint64_t address, Test stop_at) const {
  address = std::min(address, kNever - 1);
  size_t index = LeafOf(address);
  for (size_t at = leaves_[index]->Floor(address); index < leaves_.size(); ++index, at = 0) {
    const Leaf& leaf = *leaves_[index];
    for (; at < leaf.size; ++at) {
      if (stop_at(leaf.entries[at])) return &leaf.entries[at];
    }
  }
  return nullptr;
}

const FlatIndex::Entry* FlatIndex::SearchDown(uint64_t address, Test stop_at) const {
  address = std::min(address, kNever - 1);
  for (size_t index = LeafOf(address) + 1; index-- > 0;) {
    const Leaf& leaf = *leaves_[index];
    for (size_t at = std::min(leaf.Floor(address) + 1, leaf.size); at-- > 0;) {
      if (stop_at(leaf.entries[at])) return &leaf.entries[at];
    }
  }
  return nullptr;
}

void FlatIndex::Leaf::MoveTail(size_t from, Leaf& other) {
  for (size_t i = from; i < size; ++i, ++other.size) {
    other.starts[other.size] = std::exchange(starts[i], kNever);
    other.entries[other.size] = std::exchange(entries[i], {});
  }
  size = from;
}

void FlatIndex::Split(size_t leaf, size_t kept) {
  auto upper = std::make_unique<Leaf>();
  leaves_[leaf]->MoveTail(kept, *upper);
  const auto after = static_cast<ptrdiff_t>(leaf + 1);
  firsts_.insert(firsts_.begin() + after, upper->starts[0]);
  leaves_.insert(leaves_.begin() + after, std::move(upper));
  RebuildDirectory();
}

bool FlatIndex::MergeIfSparse(size_t left) {
  if (left + 1 == leaves_.size()) return false;
  Leaf& lower = *leaves_[left];
  Leaf& upper = *leaves_[left + 1];
  if (lower.size != 0 && upper.size != 0 && lower.size + upper.size > kLeafSize / 2) return false;
  upper.MoveTail(0, lower);
  const auto right = static_cast<ptrdiff_t>(left + 1);
  firsts_.erase(firsts_.begin() + right);
  leaves_.erase(leaves_.begin() + right);
  return true;
}

// Brings `firsts_[leaf]` up to date, and says whether that took it to another bucket.
bool FlatIndex::NoteFirst(size_t leaf) {
  if (leaf == 0) return false;
  const uint64_t old = std::exchange(firsts_[leaf], leaves_[leaf]->starts[0]);
  return BucketOf(old) != BucketOf(firsts_[leaf]);
}

// Touches one word for each leaf, and no slot.
void FlatIndex::RebuildDirectory() {
  const size_t count = leaves_.size();
  base_ = firsts_[count > 1 ? 1 : 0];
  const uint64_t span = firsts_[count - 1] - base_;
  shift_ = std::bit_width(span / (2 * count));
  last_bucket_ = span >> shift_;

  // Count the leaves that begin in each bucket, then turn that into those that begin before it.
  directory_.assign(last_bucket_ + 1, 0);
  uint32_t most = 1;
  for (size_t leaf = 1; leaf < count; ++leaf) {
    most = std::max(most, ++directory_[BucketOf(firsts_[leaf])]);
  }
  std::exclusive_scan(directory_.begin(), directory_.end(), directory_.begin(), 0U);
  window_ = std::bit_ceil(most + 1);
  firsts_.resize(count + window_, kNever);
}

}  // namespace kvmcore
