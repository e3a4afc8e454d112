#include "devices/rate_limiter.h"

#include <random>

#include "devices/block/flag.h"
#include "devices/entropy/entropy.h"
#include "devices/net/flag.h"
#include "support/block_driver.h"
#include "support/files.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

using namespace std::chrono_literals;

struct Passed {
  double bytes = 0;
  double requests = 0;
};

// A driver that always has a request. As a device does, it sleeps for whole milliseconds.
Passed SimulateAMinute(RateLimiter& limiter, RateLimiter::Clock::time_point& now,
                       uint64_t largest) {
  std::minstd_rand random(1);
  Passed passed;
  for (const auto end = now + 1min; now < end;) {
    const RateLimiter::Clock::duration delay = limiter.Delay(now);
    if (delay.count() > 0) {
      now += std::chrono::ceil<std::chrono::milliseconds>(delay) +
             std::chrono::microseconds(random() % 200);
      continue;
    }
    const uint64_t size = 1 + random() % largest;
    limiter.Charge(size);
    passed.bytes += static_cast<double>(size);
    ++passed.requests;
  }
  return passed;
}

TEST(RateLimiter, HoldsItsRateWithinFivePercentOnASimulatedClock) {
  struct Case {
    TokenBucket bucket;
    uint64_t largest_request;
  };
  for (const auto& [bucket, largest] : std::vector<Case>{{{1_MiB, 1s}, 4_KiB},
                                                         {{100_KiB, 10ms}, 64_KiB},
                                                         {{64_KiB, 100ms}, 1_MiB},
                                                         {{1000, 1s}, 1}}) {
    RateLimiter limiter({.bytes = bucket});
    RateLimiter::Clock::time_point now;
    const auto expected = static_cast<double>(bucket.size * (1min / bucket.refill_time));
    EXPECT_NEAR(SimulateAMinute(limiter, now, largest).bytes / expected, 1, 0.05) << bucket.size;
  }
  for (const TokenBucket& bucket : {TokenBucket{1, 3ms}, {1, 1s}, {500, 100ms}}) {
    RateLimiter limiter({.bytes = {1_GiB, 1s}, .requests = bucket});
    RateLimiter::Clock::time_point now;
    const auto expected = static_cast<double>(bucket.size * (1min / bucket.refill_time));
    EXPECT_NEAR(SimulateAMinute(limiter, now, 1).requests / expected, 1, 0.05) << bucket.size;
  }
}

TEST(RateLimiter, ABurstComesOnceAndIdlenessEarnsOnlyABucket) {
  RateLimiter limiter({.requests = {.size = 10, .refill_time = 1s, .one_time_burst = 5000}});
  RateLimiter::Clock::time_point now;
  EXPECT_NEAR(SimulateAMinute(limiter, now, 1).requests, 5610, 1);
  limiter.Set({.bytes = {1_GiB, 1s}, .requests = limiter.limit().requests});
  now += 24h;
  EXPECT_NEAR(SimulateAMinute(limiter, now, 1).requests, 610, 1);
}

TEST(RateLimiter, ADeviceHoldsARequestUntilItsLimitIsLifted) {
  const RateLimit one_a_day = {.requests = {1, 24h}};
  const ScratchDirectory files;
  const DiskConfig config = {.path = files.Write("disk", std::string(4_KiB, 'a')),
                             .rate_limit = one_a_day};
  BlockDriver disk(Must(OpenBlockDevice(config)), {});
  EXPECT_EQ(disk.Read(0, 512), std::string(512, 'a'));

  disk.Submit(0, {disk.Offer(StringOf(virtio_blk_outhdr{VIRTIO_BLK_T_IN, 0, 0})), disk.Room(512),
                  disk.Room(1)});
  EXPECT_TRUE(
      Eventually([&] { return disk.device.counts()["block.rate_limiter_throttled_events"] == 1; }));
  EXPECT_FALSE(disk.ring(0).Poll());
  disk.runner().Call([&] { disk.device.limiter(Traffic::kDisk)->Set({}); });
  EXPECT_EQ(disk.Await(0).written, 513);
  EXPECT_EQ(disk.device.counts()["block.read_bytes"], 1024);
}

TEST(RateLimiter, WritingZerosCostsTheirSize) {
  const ScratchDirectory files;
  const DiskConfig config = {.path = files.Write("disk", std::string(64_KiB, 'a')),
                             .rate_limit = {.bytes = {4_KiB, 24h}}};
  BlockDriver disk(Must(OpenBlockDevice(config)), {});
  const virtio_blk_discard_write_zeroes extent = {.sector = 0, .num_sectors = 128, .flags = 0};
  EXPECT_EQ(disk.Request(VIRTIO_BLK_T_WRITE_ZEROES, 0, {disk.Offer(StringOf(extent))}), 0);
  disk.runner().Call([&] { EXPECT_FALSE(disk.device.limiter(Traffic::kDisk)->Admits()); });
}

TEST(RateLimiter, ADeviceWakesByItselfWhenTokensHaveCome) {
  VirtioDriver driver(std::make_shared<Entropy>(RateLimit{.bytes = {64, 5ms}}));
  for (int i = 0; i < 5; ++i) driver.Submit(0, {driver.Room(128)});
  for (int i = 0; i < 5; ++i) EXPECT_EQ(driver.Await(0).written, 128);
}

TEST(RateLimiter, AQueueThatWasRefusedIsWokenThoughAnotherHasGoneSince) {
  struct WakeCounter final : Poller {
    void Add(int /*fd*/, int /*events*/, std::function<void(int)> /*on_ready*/) override {}
    void WakeWithin(std::chrono::milliseconds /*time*/) override { ++wakes; }
    int wakes = 0;
  };
  RateLimiter limiter({.requests = {1, 10ms}});
  while (limiter.Admits()) limiter.Charge(0);
  ASSERT_TRUE(Eventually([&] { return limiter.Admits(); }));

  WakeCounter poller;
  limiter.Watch(poller);
  EXPECT_EQ(poller.wakes, 1);
  limiter.Watch(poller);
  EXPECT_EQ(poller.wakes, 1);
}

TEST(RateLimiter, FlagsGiveLimitsForASecond) {
  EXPECT_EQ(Must(block::ParseDisk("none,bandwidth=1.5M/s,ops=100")).rate_limit,
            (RateLimit{{1536_KiB, 1s}, {100, 1s}}));
  const NetworkConfig card = Must(net::ParseNetwork("tap=a,bandwidth=1M,tx-bandwidth=2M,rx-ops=3"));
  EXPECT_EQ(card.receive_limit, (RateLimit{{1_MiB, 1s}, {3, 1s}}));
  EXPECT_EQ(card.send_limit, (RateLimit{.bytes = {2_MiB, 1s}}));
  EXPECT_EQ(Must(entropy::Kind().ParseFlag("ops=2")).requests.size, 2);
  EXPECT_THAT(block::ParseDisk("none,ops=-1"), FailsWith("'-1'"));
  EXPECT_THAT(net::ParseNetwork("user,bandwidth=fast"), FailsWith("fast"));
}

}  // namespace
}  // namespace kvmcore
