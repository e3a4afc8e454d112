#include "base/interval_tree.h"

#include <array>
#include <random>
#include <set>

#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(IntervalTree, AgreesWithALinearScan) {
  std::mt19937_64 random(1);
  std::array<Interval, 200> intervals;
  std::set<const Interval*> present;
  IntervalTree<Interval> tree;

  for (int round = 0; round < 10'000; ++round) {
    Interval& chosen = intervals[random() % intervals.size()];
    if (present.erase(&chosen) != 0) {
      tree.Erase(chosen);
    } else {
      chosen.start = random() % 1000;
      chosen.end = chosen.start + 1 + random() % (random() % 16 == 0 ? 600 : 12);
      tree.Insert(chosen);
      present.insert(&chosen);
    }

    const uint64_t start = random() % 1200;
    const uint64_t end = start + 1 + random() % 20;
    std::set<const Interval*> expected = present;
    std::erase_if(expected, [&](const Interval* i) { return i->end <= start || i->start >= end; });
    std::set<const Interval*> found;
    uint64_t last_start = 0;
    tree.ForEachOverlap(start, end, [&](const Interval& interval) {
      EXPECT_GE(interval.start, std::exchange(last_start, interval.start));
      EXPECT_TRUE(found.insert(&interval).second);
    });
    ASSERT_EQ(found, expected) << "round " << round;
  }
}

}  // namespace
}  // namespace kvmcore
