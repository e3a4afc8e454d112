#include <malloc.h>

#include "support/cap.h"
#include "support/gic.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

using namespace gits;  // NOLINT(google-build-using-namespace)

struct ItsTest : testing::Test, Gic {
  ItsTest() : Gic(2) {}

  // Changes a register that can be written only while the ITS is off.
  void Reprogram(uint64_t offset, uint64_t value) const {
    driver.Write<uint32_t>(kCtlr, 0);
    driver.Write(offset, value);
    driver.Write<uint32_t>(kCtlr, 1);
  }
  void MapEveryLpi() const {
    ASSERT_TRUE(driver.Run({Mapc(0, 0), Mapd(1, driver.Itt(0), 16)}));
    for (uint32_t i = 0; i < kLpiCount; ++i) driver.Post({Mapti(1, i, kFirstLpi + i, 0)});
  }
};

TEST_F(ItsTest, RegistersResetAndTakeBothWidths) {
  its.Reset();
  EXPECT_EQ(driver.Read<uint32_t>(kCtlr), 0x80000000);
  EXPECT_EQ(driver.Read(kTyper), 0x1ef71);
  EXPECT_EQ(driver.Read<uint32_t>(0xffe8) >> 4, 3);
  EXPECT_EQ(driver.Read(kDeviceBaser), 0x0107'0000'0000'0200);
  EXPECT_EQ(driver.Read(kCollectionBaser), 0x0407'0000'0000'0200);
  EXPECT_EQ(driver.Read(0x110), 0);

  driver.Write<uint32_t>(kCbaser + 4, 0x8000'0001);
  driver.Write<uint32_t>(kCbaser, 0x1000);
  driver.Write<uint16_t>(kCbaser, 0xffff);
  driver.Write(kCwriter, 0x1000);  // Past the queue's end.
  driver.Write(kTyper, 0);
  driver.Write<uint32_t>(kCtlr, 1);
  driver.Write(kCbaser, 0);
  EXPECT_EQ(driver.Read(kCbaser), 0x8000'0001'0000'1000);
  EXPECT_EQ(driver.Read<uint32_t>(kCbaser + 4), 0x8000'0001);
  EXPECT_EQ(driver.Read<uint32_t>(kCbaser + 2), 0);
  EXPECT_EQ(driver.Read(kCwriter), 0);
}

TEST_F(ItsTest, AQueueOutsideRamStallsUntilRetried) {
  Reprogram(kCbaser, kValid | 1_GiB);
  driver.Write(kCwriter, 32);
  EXPECT_EQ(driver.Read(kCreadr), 1);
  Must(memory.Create(GuestAddress(1_GiB), Pages(1)));
  EXPECT_EQ(driver.Read(kCreadr), 1);
  driver.Write(kCwriter, 32 | 1);
  EXPECT_EQ(driver.Read(kCreadr), 32);
}

TEST_F(ItsTest, ATwoLevelTableNeedsItsSecondLevel) {
  const GuestAddress page = driver.device_table() + 64_KiB;
  Reprogram(kDeviceBaser, kValid | uint64_t{1} << 62 | driver.device_table().value());
  Poke(memory, driver.device_table() + 8, kValid | page.value());
  Poke(memory, driver.device_table() + 16, kValid | 1_GiB);
  EXPECT_FALSE(driver.Run(Mapd(511, driver.Itt(0), 1)));
  EXPECT_FALSE(driver.Run(Mapd(1024, driver.Itt(0), 1)));
  EXPECT_FALSE(driver.Run(Mapd(513, 192_MiB - 256, 6)));
  ASSERT_TRUE(driver.Run({Mapd(513, driver.Itt(0), 1), Mapc(0, 1), Mapti(513, 1, 9000, 0)}));

  const ItsState state = Must(its.Save());
  EXPECT_EQ(Peek(memory, page + 8), kValid | driver.Itt(0) >> 3);
  ASSERT_OK(its.Restore(state));
  EXPECT_EQ(Signal(513, 1), Delivery::kPending);
  Poke(memory, driver.device_table() + 8, 0);
  EXPECT_THAT(its.Save(), FailsWith("no RAM for id 512"));
}

TEST_F(ItsTest, SavesRevisionZero) {
  Poke(memory, GuestAddress(driver.Itt(0)), ~uint64_t{0});  // Stale.
  ASSERT_TRUE(driver.Run({Mapd(2, driver.Itt(0), 5), Mapd(40'000, driver.Itt(1), 1), Mapc(7, 1),
                          Mapti(2, 3, 8200, 7), Mapti(2, 9, 8201, 8)}));
  const ItsState state = Must(its.Save());
  EXPECT_EQ(Peek(memory, driver.device_table() + 16), 0xfffe'0000'0088'0004);
  EXPECT_EQ(Peek(memory, driver.device_table() + 320'000), 0x8000'0000'0089'0000);
  EXPECT_EQ(Peek(memory, GuestAddress(driver.Itt(0))), 0);
  EXPECT_EQ(Peek(memory, GuestAddress(driver.Itt(0) + 24)), 0x0006'0000'2008'0007);
  EXPECT_EQ(Peek(memory, GuestAddress(driver.Itt(0) + 72)), 0x0000'0000'2009'0008);
  EXPECT_THAT((Peek<std::array<uint64_t, 3>>(memory, driver.collection_table())),
              ElementsAre(0x8000'0000'0001'0007, 0x8000'ffff'ffff'0008, 0));

  ItsState bad = state;
  bad.creadr = 4_KiB;
  EXPECT_THAT(its.Restore(bad), FailsAs(Code::kInvalidArgument, "queue"));
  bad = state;
  bad.baser[1] = 0;
  EXPECT_THAT(its.Restore(bad), FailsWith("fixed bits"));
  Poke(memory, GuestAddress(driver.Itt(0) + 72), 0x2008'0008);
  EXPECT_THAT(its.Restore(state), FailsWith("device 2 maps event 9"));
  EXPECT_EQ(Signal(2, 3), Delivery::kDropped);
}

TEST_F(ItsTest, ItsesAreFoundByDoorbellAndInvalidatedApart) {
  ASSERT_TRUE(
      driver.Run({Mapd(1, driver.Itt(0), 1), Mapc(0, 0), Mapc(1, 1), Mapti(1, 0, 8192, 0)}));
  ASSERT_TRUE(
      second_driver.Run({Mapd(1, second_driver.Itt(0), 1), Mapc(0, 1), Mapti(1, 0, 8193, 0)}));
  EXPECT_FALSE(second_driver.Run(Mapti(1, 1, 8192, 0)));
  Signal(1, 0, 0);
  Signal(1, 0, 1);
  EXPECT_EQ(group->Signal({kFrames[0], 0, 1}), Delivery::kDropped);
  EXPECT_THAT(TakeAll(0), ElementsAre(8192));
  EXPECT_THAT(TakeAll(1), ElementsAre(8193));

  const auto invalidations = [&] {
    return std::pair(its.stats().invalidations, group->its(1).stats().invalidations);
  };
  ASSERT_TRUE(driver.Run(OnEvent(kMovi, 1, 0, 1)));
  EXPECT_THAT(invalidations(), testing::Pair(1, 0));
  ASSERT_OK(sink->DisableLpis(1));
  EXPECT_THAT(invalidations(), testing::Pair(2, 1));

  EXPECT_THAT(ItsGroup::Create(memory, *sink, {}), FailsWith("1 to 16"));
  EXPECT_THAT(ItsGroup::Create(memory, *sink, std::array{Page(1)}),
              FailsAs(Code::kInvalidArgument, "aligned"));
  EXPECT_THAT(ItsGroup::Create(memory, *sink, std::array{Page(0), Page(16)}),
              FailsWith("overlaps"));
}

TEST_F(ItsTest, CostlyCommandsAreSpreadOverAccesses) {
  MapEveryLpi();
  const uint64_t before = its.stats().commands;
  driver.Post({Mapc(0, 1), Mapc(0, 0), Mapc(0, 1), Mapc(0, 0), Mapc(0, 1)});
  EXPECT_EQ(its.stats().commands, before + 3);
  EXPECT_TRUE(driver.Run(Sync(0)));
  Signal(1, kLpiCount - 1);
  EXPECT_THAT(TakeAll(1), ElementsAre(65535));
}

TEST_F(ItsTest, GracePeriodsAreSpreadOverAccesses) {
  Reprogram(kCbaser, kValid | driver.queue().value() | 3);
  ASSERT_TRUE(
      driver.Run({Mapd(1, driver.Itt(0), 1), Mapc(0, 0), Mapc(1, 1), Mapti(1, 0, 8192, 1)}));
  std::vector<Command> moves(200);
  for (size_t i = 0; i < moves.size(); ++i) moves[i] = OnEvent(kMovi, 1, 0, i % 2);
  driver.Post(moves);
  EXPECT_EQ(its.stats().invalidations, 128);
  EXPECT_TRUE(driver.Run(Sync(0)));
  EXPECT_EQ(its.stats().invalidations, 200);
}

TEST_F(ItsTest, IttsAreBoundedInAll) {
  const Cap cap;
  for (uint32_t device = 0; device < 128; ++device)
    ASSERT_TRUE(driver.Run(Mapd(device, driver.Itt(0), 16)));
  EXPECT_FALSE(driver.Run(Mapd(128, driver.Itt(0), 1)));
  EXPECT_TRUE(driver.Run(Mapd(127, driver.Itt(0), 16)));
  EXPECT_THAT(its.Save(), FailsAs(Code::kFailedPrecondition, "ITT"));
}

// Every device and collection there can be, with each LPI in a leaf of its own, three times.
TEST(Footprint, AHostileGuestCannotGrowAnItsPastItsBound) {
  const Cap cap;
  const Gic gic(2);
  gic.driver.Write<uint32_t>(kCtlr, 0);
  gic.driver.Write(kCollectionBaser, kValid | gic.driver.collection_table().value() | 0x200 | 7);
  gic.driver.Write<uint32_t>(kCtlr, 1);
  const size_t before = mallinfo2().uordblks;
  for (uint32_t id = 0; id <= 0xffff; ++id) gic.driver.Post({Mapc(id, id % 2)});
  for (uint64_t round = 0; round < 3; ++round) {
    for (uint32_t id = 0; id <= 0xffff; ++id) {
      gic.driver.Post({Mapd(id, gic.driver.Itt(0), 7), Mapti(id, round * 40, kFirstLpi + id, id)});
    }
    EXPECT_NE(gic.Signal(kLpiCount - 1, round * 40), Delivery::kDropped);
    EXPECT_LT(mallinfo2().uordblks - before, 48_MiB);
  }
}

}  // namespace
}  // namespace kvmcore
