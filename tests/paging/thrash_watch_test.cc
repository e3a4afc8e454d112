#include "paging/thrash_watch.h"

#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(ThrashWatch, TellsOnceOfWaitsForPagesThatReplaceEachOther) {
  ThrashWatch watch;
  FaultClock::Time now = FaultClock::Time::clock::now();
  PagerStats stats;
  const auto after_six_seconds = [&](uint64_t stalled_seconds, uint64_t loaded, uint64_t evicted) {
    now += std::chrono::seconds(6);
    stats.stalled_microseconds += stalled_seconds * 1'000'000;
    stats.loaded += loaded;
    stats.evicted += evicted;
    return watch.HasBegun(now, stats);
  };
  EXPECT_FALSE(after_six_seconds(6, 9000, 0));  // A restore.
  EXPECT_FALSE(after_six_seconds(6, 0, 9000));  // Filling new memory.
  EXPECT_FALSE(after_six_seconds(1, 9000, 9000));
  EXPECT_TRUE(after_six_seconds(3, 9000, 9000));
  EXPECT_FALSE(after_six_seconds(6, 9000, 9000));
}

}  // namespace
}  // namespace kvmcore
