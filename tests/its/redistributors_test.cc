#include <future>

#include "support/gic.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

struct RedistributorsTest : testing::Test, Gic {
  RedistributorsTest() : Gic(2) {}

  void Configure(uint32_t intid, uint8_t property) {
    Poke<uint8_t>(memory, kProperties + (intid - kFirstLpi), property);
    sink->Invalidate({intid, 0});
  }
};

TEST_F(RedistributorsTest, LpisAreTakenInOrderOfPriority) {
  for (const uint32_t intid : {8192, 8193, 9000, 30'000, 65535}) sink->Signal({intid, 0});
  Configure(65535, 0x11);
  Configure(8193, 0x21);
  Configure(9000, 0x00);
  EXPECT_EQ(sink->Acknowledge(0, 0x10), std::nullopt);
  EXPECT_EQ(sink->Acknowledge(0, 0x11), 65535);
  EXPECT_THAT(TakeAll(0), ElementsAre(8193, 8192, 30'000));
  EXPECT_EQ(sink->Signal({9000, 0}), Delivery::kMerged);
  Poke<uint8_t>(memory, kProperties + (9000 - kFirstLpi), 0xfd);
  EXPECT_THAT(TakeAll(0), IsEmpty());
  sink->InvalidateAll(0);
  EXPECT_THAT(TakeAll(0), ElementsAre(9000));
}

TEST_F(RedistributorsTest, PendingStateLivesInTheGuestsTableWhileLpisAreOff) {
  sink->Signal({8201, 0});
  ASSERT_OK(sink->DisableLpis(0));
  EXPECT_EQ(Peek<uint8_t>(memory, GuestAddress(Pendbaser(0) + 8201 / 8)), 0b10);
  EXPECT_EQ(sink->Signal({8192, 0}), Delivery::kDropped);
  EXPECT_THAT(TakeAll(0), IsEmpty());

  EXPECT_THAT(sink->EnableLpis(0, kPropbaser, 1_GiB), FailsWith("outside RAM"));
  ASSERT_OK(sink->EnableLpis(0, kProperties.value() | 13, Pendbaser(0)));
  EXPECT_EQ(sink->Signal({16384, 0}), Delivery::kDropped);
  EXPECT_THAT(TakeAll(0), ElementsAre(8201));
  EXPECT_THAT(sink->Restore({}), FailsWith("of 0 redistributors, not 2"));
}

TEST_F(RedistributorsTest, ASleeperIsWokenByItsOwnLpis) {
  EXPECT_THAT(TakeAll(0), IsEmpty());
  auto sleeper = std::async(std::launch::async, [&] { sink->Wait(0); });
  sink->Signal({8192, 1});
  EXPECT_EQ(sleeper.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  sink->Signal({8192, 0});
  sleeper.get();
  EXPECT_THAT(TakeAll(0), ElementsAre(8192));
  sink->Wake(0);
  sink->Wait(0);
}

}  // namespace
}  // namespace kvmcore
