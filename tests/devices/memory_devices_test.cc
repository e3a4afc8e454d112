// The entropy device and the balloon.
#include <set>

#include "devices/balloon/balloon.h"
#include "devices/entropy/entropy.h"
#include "support/testing.h"
#include "support/virtio_driver.h"

namespace kvmcore {
namespace {

TEST(Entropy, FillsWhatItIsGivenUpToAPage) {
  VirtioDriver driver(std::make_shared<Entropy>());
  const DriverBuffer room = driver.Room(8_KiB);
  EXPECT_EQ(driver.Call(0, {room}), 4_KiB);
  const std::string first = driver.Contents(room.range);
  EXPECT_GT(std::set(first.begin(), first.end()).size(), 200);
  EXPECT_EQ(driver.Call(0, {{{room.range.start, 16}, true}}), 16);
  EXPECT_NE(driver.Contents(room.range), first);
}

struct BalloonTest : testing::Test {
  // The first byte of each page, with a dot for zero.
  std::string Marks() const {
    std::string marks;
    for (uint64_t at = 0; at < pages.size; at += 4_KiB)
      marks += driver.Contents({pages.start + at, 1});
    std::ranges::replace(marks, '\0', '.');
    return marks;
  }
  uint32_t Frame(int page) const { return FrameOf(pages.start).value() + page; }

  const std::shared_ptr<Balloon> balloon = std::make_shared<Balloon>();
  VirtioDriver driver{balloon};
  const GuestRange pages = driver.Offer(std::string(32_KiB, 'x')).range;
};

TEST(BalloonHinting, FreesPagesOnlyDuringTheRunThatTheHostAskedFor) {
  const BalloonConfig config = {.free_page_hinting = true};
  auto balloon = std::make_shared<Balloon>(config);
  VirtioDriver driver(balloon);
  const auto ask = [&](Hinting hinting) {
    driver.runner().Call([&] { Must(balloon->SetHinting(hinting)); });
  };
  const auto say = [&](uint32_t command) { driver.Call(2, {driver.Offer(StringOf(command))}); };
  const auto frees_a_page = [&] {
    const GuestRange page = driver.Offer(std::string(4_KiB, 'x')).range;
    driver.Call(2, {{page, true}});
    return driver.Contents({page.start, 1}) != "x";
  };
  EXPECT_FALSE(frees_a_page());
  ask(Hinting::kOnce);
  EXPECT_EQ(driver.ReadConfig(8, 4), 2);
  EXPECT_FALSE(frees_a_page());
  say(2);
  driver.Migrate(balloon = std::make_shared<Balloon>(config));
  EXPECT_TRUE(frees_a_page());
  say(0);
  EXPECT_EQ(driver.ReadConfig(8, 4), 1);

  ask(Hinting::kUntilStopped);
  say(3);
  ask(Hinting::kStop);
  EXPECT_FALSE(frees_a_page());
  EXPECT_THAT(Balloon().SetHinting(Hinting::kOnce), FailsWith("without free page hinting"));
}

TEST_F(BalloonTest, FreesThePagesThatItIsGiven) {
  driver.runner().Call([&] { balloon->SetTarget(12_KiB); });
  driver.wiring().AwaitInterrupt();
  EXPECT_EQ(driver.wiring().last_msi_data, 100);
  driver.WriteConfig(0, 99);
  EXPECT_EQ(driver.ReadConfig(0, 4), 3);

  driver.Call(0, {driver.Offer(StringOf(std::array{Frame(5), Frame(2), Frame(1)}))});
  driver.Call(1, {driver.Offer(StringOf(Frame(7)))});
  EXPECT_EQ(Marks(), "x..xx.xx");
  driver.WriteConfig(4, 3);
  EXPECT_EQ(balloon->status().actual, 12_KiB);
  driver.Migrate(std::make_shared<Balloon>());
  EXPECT_EQ(driver.ReadConfig(4, 4), 3);
}

TEST_F(BalloonTest, FreesOnlyWholeReportedPagesAndMarksThemDirty) {
  const SlotId slot = driver.memory().View().Find(Gfn(0))->id;
  Must(driver.memory().ChangeFlags(slot, {.log_dirty = true}));
  const auto tracker = driver.memory().TrackDirtyPages();
  driver.Call(2, {{{pages.start + 1, 16_KiB}, true}, {{pages.start + 28_KiB, 100}, true}});
  EXPECT_EQ(Marks(), "x...xxxx");
  EXPECT_THAT(tracker->Take(), testing::Contains(GuestRange{pages.start + 4_KiB, 12_KiB}));
}

TEST(BalloonStats, AreAskedForAgainAfterEachInterval) {
  const auto balloon =
      std::make_shared<Balloon>(BalloonConfig{.stats_interval = std::chrono::seconds(1)});
  VirtioDriver driver(balloon);
  driver.Call(2, {driver.Offer(StringOf<uint16_t>(5) + StringOf<uint64_t>(1_GiB) + "odd")});
  EXPECT_THAT(balloon->status().guest_stats, ElementsAre(std::pair(5, 1_GiB)));
  EXPECT_THAT(balloon->SetStatsInterval({}), FailsAs(Code::kFailedPrecondition));
}

TEST_F(BalloonTest, AWildFrameStopsIt) {
  driver.Submit(0, {driver.Offer(StringOf(UINT32_MAX))});
  EXPECT_THAT(driver.AwaitFailure(), HasSubstr("it is not RAM"));
}

}  // namespace
}  // namespace kvmcore
