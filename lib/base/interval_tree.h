// An intrusive interval tree: Boost's red-black tree ordered by start, in which each node also
// knows the furthest end in its subtree. Intervals may overlap. Thread-compatible.
#pragma once

#include <algorithm>
#include <cstdint>

#include <boost/intrusive/set.hpp>

namespace kvmcore {

using TreeHook =
    boost::intrusive::set_base_hook<boost::intrusive::optimize_size<true>,
                                    boost::intrusive::link_mode<boost::intrusive::normal_link>>;

// The half-open interval [start, end), which must not change while it is in a tree.
struct Interval : TreeHook {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t subtree_end = 0;  // The tree's own.
};

// `T` derives from `Interval`.
template <typename T>
class IntervalTree {
 public:
  void Insert(T& item) {
    tree_.insert(item);
    Repair(NodeOf(item));
  }

  void Erase(T& item) {
    const Node lowest = LowestChangedByErasing(NodeOf(item));
    tree_.erase(tree_.iterator_to(item));
    Repair(lowest);
  }

  // Puts an equal interval in the place of `old`, in constant time.
  void Replace(T& old, T& replacement) {
    At(NodeOf(replacement)).subtree_end = At(NodeOf(old)).subtree_end;
    tree_.replace_node(tree_.iterator_to(old), replacement);
  }

  // Calls `visit(const T&)` on each interval that overlaps [start, end), in order of start.
  template <typename Visitor>
  void ForEachOverlap(uint64_t start, uint64_t end, const Visitor& visit) const {
    if (start < end) Visit(Traits::get_parent(Header()), start, end, visit);
  }

 private:
  struct Start {
    using type = uint64_t;
    uint64_t operator()(const Interval& interval) const { return interval.start; }
  };
  using Tree = boost::intrusive::multiset<Interval, boost::intrusive::key_of_value<Start>,
                                          boost::intrusive::constant_time_size<false>>;
  using Traits = Tree::node_traits;
  using Node = Traits::node_ptr;

  static Node NodeOf(Interval& interval) { return Tree::value_traits::to_node_ptr(interval); }
  static Interval& At(Node node) { return *Tree::value_traits::to_value_ptr(node); }
  Node Header() const { return tree_.end().pointed_node(); }

  // A node with two children gives its place to its successor, which leaves a gap further down.
  static Node LowestChangedByErasing(Node node) {
    if (!Traits::get_left(node) || !Traits::get_right(node)) return Traits::get_parent(node);
    const Node successor = Tree::node_algorithms::next_node(node);
    const Node parent = Traits::get_parent(successor);
    return parent == node ? successor : parent;
  }

  static void Recompute(Node node) {
    if (!node) return;
    uint64_t end = At(node).end;
    if (const Node left = Traits::get_left(node)) end = std::max(end, At(left).subtree_end);
    if (const Node right = Traits::get_right(node)) end = std::max(end, At(right).subtree_end);
    At(node).subtree_end = end;
  }

  // Boost does not report its rotations. But every node that one moves ends up on the path from
  // the change to the root, or as a child of that path with both of its subtrees intact.
  void Repair(Node node) {
    for (Node below = nullptr; node != Header(); below = node, node = Traits::get_parent(node)) {
      if (Traits::get_left(node) != below) Recompute(Traits::get_left(node));
      if (Traits::get_right(node) != below) Recompute(Traits::get_right(node));
      Recompute(node);
    }
  }

  template <typename Visitor>
  static void Visit(Node node, uint64_t start, uint64_t end, const Visitor& visit) {
    for (; node && At(node).subtree_end > start; node = Traits::get_right(node)) {
      Visit(Traits::get_left(node), start, end, visit);
      if (At(node).start >= end) return;
      if (At(node).end > start) visit(static_cast<const T&>(At(node)));
    }
  }

  Tree tree_;
};

}  // namespace kvmcore
