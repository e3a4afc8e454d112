// One of the two indexes over a memory's slots: by guest address, by host address and by id.
// Thread-compatible; `SlotTable` sees to it that no set is edited while it is read.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/interval_tree.h"
#include "kvmcore/memory/slot.h"
#include "memory/dirty_bitmap.h"
#include "memory/flat_index.h"

namespace kvmcore {

// What puts a slot in the tree of one of the two sets.
template <size_t kSide>
struct HostLink : Interval {};

// A slot with the links that put it in both sets. All but the links is immutable.
struct SlotNode : HostLink<0>, HostLink<1>, Slot {
  // `older` is the version of the slot that this one follows, if there is one.
  SlotNode(Slot slot, const SlotNode* older, bool is_invalid = false);
  SlotNode(const SlotNode&) = delete;
  SlotNode& operator=(const SlotNode&) = delete;

  // After the host has written `bytes`, which lie in this slot.
  void MarkDirty(std::span<const std::byte> bytes) const {
    if (dirty) dirty->Mark(bytes.data() - host.data(), bytes.size());
  }

  // A placeholder for a slot that is being deleted or moved. Readers take it for a hole.
  const bool invalid;
  // Present while the slot is logged, and shared by its versions.
  const std::shared_ptr<DirtyBitmap> dirty;
};

// Some of a slot's bytes, or none.
struct Piece {
  const SlotNode* slot = nullptr;
  std::span<std::byte> bytes;
};

class SlotSet {
 public:
  // `side` says which of each node's two links are this set's.
  explicit SlotSet(size_t side) : side_(side) {}

  // Creates if `before` is null, deletes if `after` is, and otherwise puts one version of a slot
  // in the place of another. A creation uses `NextNumber()`.
  void Replace(SlotNode* before, SlotNode* after);
  uint32_t NextNumber() const;

  // The bytes from `address` to the end of its slot, if the host may access them.
  [[gnu::always_inline]] Piece Translate(GuestAddress address) const {
    const auto [offset, entry] = by_guest_.Floor(address.value());
    if (offset >= entry.reach) return {};
    return {entry.slot, {entry.host + offset, entry.reach - offset}};
  }

  const SlotNode* FindValid(GuestAddress address) const {
    const auto [offset, entry] = by_guest_.Floor(address.value());
    if (offset < entry.reach) return entry.slot;
    const SlotNode* slot = entry.slot;
    return slot && !slot->invalid && slot->range().Contains(address) ? slot : nullptr;
  }
  const SlotNode* NearestValid(GuestAddress address) const;

  // Unlike readers' look-ups, these include invalid slots.
  SlotNode* Find(SlotId id) const;
  SlotNode* FirstEndingAfter(GuestAddress address) const;

  template <typename Visitor>
  void ForEach(GuestRange range, const Visitor& visit) const {
    by_guest_.SearchUp(range.start.value(), [&](const FlatIndex::Entry& entry) {
      if (entry.slot->range().Overlaps(range)) visit(*entry.slot);
      return entry.slot->range().end() >= range.end();
    });
  }
  template <typename Visitor>
  void ForEach(HostRange range, const Visitor& visit) const {
    by_host_.ForEachOverlap(range.start.value(), range.end().value(),
                            [&](const Interval& link) { visit(NodeOf(link)); });
  }

  // After the host has written `range`, for every slot that maps any of it.
  void MarkDirty(HostRange range) const;

  // These count valid slots.
  size_t size() const { return size_; }
  uint64_t total_bytes() const { return total_bytes_; }

  uint64_t generation() const { return generation_; }
  void set_generation(uint64_t generation) { generation_ = generation; }

 private:
  Interval& LinkOf(SlotNode& node) const {
    if (side_ == 0) return static_cast<HostLink<0>&>(node);
    return static_cast<HostLink<1>&>(node);
  }
  const SlotNode& NodeOf(const Interval& link) const {
    if (side_ == 0) return static_cast<const SlotNode&>(static_cast<const HostLink<0>&>(link));
    return static_cast<const SlotNode&>(static_cast<const HostLink<1>&>(link));
  }

  void ReplaceByGuest(const SlotNode* before, SlotNode* after);
  void ReplaceByHost(SlotNode* before, SlotNode* after);
  void ReplaceByNumber(const SlotNode* before, SlotNode* after);

  const size_t side_;
  uint64_t generation_ = 0;
  size_t size_ = 0;
  uint64_t total_bytes_ = 0;
  int logged_ = 0;  // Slots that have a dirty bitmap.
  FlatIndex by_guest_;
  IntervalTree<Interval> by_host_;
  // Numbers are dense, so the hash table by id needs no hash function and has no collisions.
  std::vector<SlotNode*> by_number_;
  // A stack, so that undoing changes in reverse restores the order in which numbers are given out.
  std::vector<uint32_t> free_numbers_;
};

inline constexpr GuestRange kAllGuestAddresses = {GuestAddress(0), uint64_t{1} << 52};

}  // namespace kvmcore
