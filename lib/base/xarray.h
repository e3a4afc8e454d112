// A sparse array from 32-bit keys to nonzero words, which readers search without a lock.
//
// It is a radix tree of 32-way nodes that leaves out every node with a single child. So it has
// fewer than two nodes for each entry, however the keys are spread.
//
// Invariants:
// (1) A node is complete before a link to it is stored, and its `prefix` and `shift` never change.
// (2) A key's value is in the one leaf whose prefix it has. Readers compare prefixes only there,
//     since a wrong turn can lead only to a leaf that does not match.
// (3) An unlinked node keeps its links, and is freed only by `Reclaim`. A reader that is still in
//     it finds what was there a moment ago.
// (4) Links and values are sequentially consistent, as `ReadDomain` needs.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace kvmcore {

class XArray {
 public:
  XArray() = default;
  XArray(const XArray&) = delete;
  XArray& operator=(const XArray&) = delete;
  ~XArray() { Free(AsNode(root_)); }

  // For the writer, and for any thread inside a read-side section.

  // Zero if there is none.
  uint64_t Load(uint32_t key) const {
    const Node* node = AsNode(root_);
    while (node && node->shift != 0) node = AsNode(node->SlotOf(key));
    return node && node->Covers(key) ? node->SlotOf(key).load() : 0;
  }

  // For one writer at a time.

  // Returns what was there. Storing zero erases.
  uint64_t Exchange(uint32_t key, uint64_t value) {
    return value != 0 ? Put(key, value) : Erase(key);
  }
  // Frees what erasing has unlinked. Call it once every reader from before has left.
  void Reclaim() { retired_.clear(); }
  size_t bytes() const { return (nodes_ + retired_.size()) * sizeof(Node); }

 private:
  static constexpr uint32_t kBits =
      5;  // A leaf holds as many events as a PCI function without MSI-X has.
  static constexpr uint32_t kWays = 1 << kBits;

  // A value in a leaf, and elsewhere a node's address.
  using Slot = std::atomic<uint64_t>;

  struct Node {
    Node(uint32_t key, uint32_t low_bit) : prefix(key >> low_bit >> kBits), shift(low_bit) {}

    bool Covers(uint32_t key) const { return key >> shift >> kBits == prefix; }
    uint32_t first_key() const { return prefix << kBits << shift; }
    Slot& SlotOf(uint32_t key) const { return slots[(key >> shift) % kWays]; }
    size_t Count() const;

    const uint32_t prefix;  // The bits of its keys above those that pick a slot.
    const uint32_t shift;   // The bits below those. Zero in a leaf.
    mutable std::array<Slot, kWays> slots{};
  };

  static Node* AsNode(uint64_t word) {
    return reinterpret_cast<Node*>(word);  // NOLINT(performance-no-int-to-ptr)
  }
  static void Free(const Node* node);

  uint64_t Put(uint32_t key, uint64_t value);
  uint64_t Erase(uint32_t key);
  // Replaces the node at `link` with `replacement`.
  void Retire(Slot& link, uint64_t replacement);

  Slot root_ = 0;
  size_t nodes_ = 0;
  std::vector<std::unique_ptr<Node>> retired_;
};

}  // namespace kvmcore
