// An intrusive interval tree: Boost's red-black algorithms over nodes that are ordered by start,
// and that each know the furthest end in their subtree. Intervals may overlap. Thread-compatible.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include <boost/intrusive/rbtree_algorithms.hpp>

namespace kvmcore {

// The half-open interval [start, end), which must not change while it is in a tree.
struct Interval {
  uint64_t start = 0;
  uint64_t end = 0;

  // The tree's own. An address is a multiple of 4, which leaves two bits of a word for the marks.
  uint64_t subtree_end = 0;
  Interval* left = nullptr;
  Interval* right = nullptr;
  uintptr_t is_red : 1 = 0;
  uintptr_t stale : 1 = 0;  // A child has changed since `subtree_end` was worked out.
  uintptr_t quarter_of_parent : 62 = 0;

  Interval* parent() const {
    return reinterpret_cast<Interval*>(uintptr_t{quarter_of_parent} * 4);  // NOLINT(*-int-to-ptr)
  }
};

// `T` derives from `Interval`.
template <typename T>
class IntervalTree {
 public:
  IntervalTree() { Algorithms::init_header(&header_); }
  IntervalTree(const IntervalTree&) = delete;
  IntervalTree& operator=(const IntervalTree&) = delete;

  void Insert(T& item) {
    Algorithms::insert_equal_upper_bound(
        &header_, &item, [](const Interval* a, const Interval* b) { return a->start < b->start; });
    Repair(&item);
  }

  void Erase(T& item) {
    Interval* const lowest = LowestChangedByErasing(&item);
    Algorithms::erase(&header_, &item);
    Repair(lowest);
  }

  // Puts an equal interval in the place of `old`, in constant time.
  void Replace(T& old, T& replacement) {
    replacement.subtree_end = old.subtree_end;
    Algorithms::replace_node(&old, &header_, &replacement);
  }

  // Calls `visit(const T&)` on each interval that overlaps [start, end), in order of start.
  template <typename Visitor>
  void ForEachOverlap(uint64_t start, uint64_t end, const Visitor& visit) const {
    if (start < end) Visit(header_.parent(), start, end, visit);
  }

 private:
  // How Boost reaches the links, which is also how we learn of its rotations.
  struct Traits {
    using node = Interval;
    using node_ptr = Interval*;
    using const_node_ptr = const Interval*;
    using color = bool;

    static color red() { return true; }
    static color black() { return false; }
    static color get_color(const_node_ptr n) { return n->is_red; }
    static node_ptr get_parent(const_node_ptr n) { return n->parent(); }
    static node_ptr get_left(const_node_ptr n) { return n->left; }
    static node_ptr get_right(const_node_ptr n) { return n->right; }
    static void set_color(node_ptr n, color c) { n->is_red = c; }
    static void set_parent(node_ptr n, node_ptr parent) {
      n->quarter_of_parent = reinterpret_cast<uintptr_t>(parent) / 4;
    }
    static void set_left(node_ptr n, node_ptr child) {
      n->left = child;
      n->stale = true;
    }
    static void set_right(node_ptr n, node_ptr child) {
      n->right = child;
      n->stale = true;
    }
  };
  using Algorithms = boost::intrusive::rbtree_algorithms<Traits>;

  // A node with two children gives its place to its successor, which leaves a gap further down.
  static Interval* LowestChangedByErasing(Interval* node) {
    if (!node->left || !node->right) return node->parent();
    Interval* const successor = Algorithms::next_node(node);
    return successor->parent() == node ? successor : successor->parent();
  }

  // Returns whether the answer changed.
  static bool Recompute(Interval* node) {
    uint64_t end = node->end;
    for (Interval* child : {node->left, node->right}) {
      if (!child) continue;
      if (child->stale) Recompute(child);
      end = std::max(end, child->subtree_end);
    }
    node->stale = false;
    return std::exchange(node->subtree_end, end) != end;
  }

  // Every node that a rotation moves ends up on the path from the change to the root, or as a child
  // of that path. Where nothing has changed, the path's children are not even looked at: in a large
  // tree each would be a cache miss.
  void Repair(Interval* node) {
    for (bool changed = true; node != &header_; node = node->parent()) {
      const bool relinked = node->stale;
      if (changed || relinked) changed = Recompute(node) || relinked;
    }
  }

  // It calls itself only where the left side and the node may both overlap. Finding one among
  // disjoint intervals is therefore a plain descent.
  template <typename Visitor>
  static void Visit(const Interval* node, uint64_t start, uint64_t end, const Visitor& visit) {
    const auto reaches_start = [start](const Interval* subtree) {
      return subtree != nullptr && subtree->subtree_end > start;
    };
    while (reaches_start(node)) {
      if (node->start >= end) {
        node = node->left;
        continue;
      }
      if (reaches_start(node->left)) Visit(node->left, start, end, visit);
      if (node->end > start) visit(static_cast<const T&>(*node));
      node = node->right;
    }
  }

  Interval header_;
};

}  // namespace kvmcore
