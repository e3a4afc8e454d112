#include "base/xarray.h"

#include <algorithm>
#include <bit>

namespace kvmcore {
namespace {

bool IsUsed(uint64_t slot) { return slot != 0; }

}  // namespace

size_t XArray::Node::Count() const { return std::ranges::count_if(slots, IsUsed); }

uint64_t XArray::Put(uint32_t key, uint64_t value) {
  Slot* link = &root_;
  Node* other = AsNode(*link);
  for (; other && other->Covers(key); other = AsNode(*link)) {
    link = &other->SlotOf(key);
    if (other->shift == 0) return link->exchange(value);
  }

  auto* branch = new Node(key, 0);
  branch->SlotOf(key) = value;
  ++nodes_;
  if (other) {
    // The two part ways at the highest digit in which they differ.
    const uint32_t shift = (std::bit_width(key ^ other->first_key()) - 1) / kBits * kBits;
    auto* fork = new Node(key, shift);
    fork->SlotOf(key) = reinterpret_cast<uint64_t>(branch);
    fork->SlotOf(other->first_key()) = reinterpret_cast<uint64_t>(other);
    branch = fork;
    ++nodes_;
  }
  *link = reinterpret_cast<uint64_t>(branch);
  return 0;
}

uint64_t XArray::Erase(uint32_t key) {
  if (Load(key) == 0) return 0;
  Slot* parent_link = nullptr;
  Slot* link = &root_;
  while (AsNode(*link)->shift != 0) {
    parent_link = link;
    link = &AsNode(*link)->SlotOf(key);
  }
  const uint64_t old = AsNode(*link)->SlotOf(key).exchange(0);
  if (AsNode(*link)->Count() != 0) return old;

  Retire(*link, 0);
  if (parent_link && AsNode(*parent_link)->Count() == 1) {
    Retire(*parent_link, *std::ranges::find_if(AsNode(*parent_link)->slots, IsUsed));
  }
  return old;
}

void XArray::Retire(Slot& link, uint64_t replacement) {
  retired_.emplace_back(AsNode(link.exchange(replacement)));
  --nodes_;
}

void XArray::Free(const Node* node) {
  if (node && node->shift != 0) {
    for (const Slot& slot : node->slots) Free(AsNode(slot));
  }
  delete node;
}

}  // namespace kvmcore
