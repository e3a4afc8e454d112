// The transports and the queue, under a device that only echoes.
#include "support/cap.h"
#include "support/echo_device.h"
#include "support/testing.h"
#include "support/virtio_driver.h"

namespace kvmcore {
namespace {

using virtio::kEventIndex;

bool Echoes(VirtioDriver& driver, bool indirect = false) {
  const DriverBuffer first = driver.Room(2);
  const DriverBuffer second = driver.Room(10);
  const uint16_t head = driver.Submit(
      1, {driver.Offer("hel"), driver.Offer(""), driver.Offer("lo"), first, second}, indirect);
  const DriverRing::Used used = driver.Await(1);
  return used.head == head && used.written == 5 &&
         driver.Contents(first.range) + driver.Contents({second.range.start, 3}) == "hello";
}

struct Virtio : testing::TestWithParam<Transport> {
  static VirtioDriver Driver(uint64_t declined = 0) {
    return VirtioDriver(std::make_shared<EchoDevice>(), {GetParam(), declined});
  }
  VirtioDriver driver = Driver();
};

TEST_P(Virtio, NegotiatesAndServesDirectAndIndirectChains) {
  EXPECT_EQ(driver.status(), 15);
  EXPECT_EQ(driver.features(), 0x1'3000'0005);
  EXPECT_EQ(driver.ReadConfig(4, 4), 0x6665);
  EXPECT_TRUE(Echoes(driver));
  EXPECT_TRUE(Echoes(driver, true));
  EXPECT_EQ(driver.wiring().doorbells.size(), 1);
  EXPECT_EQ(Driver(virtio::kVersion1).status(), 3);
}

TEST_P(Virtio, LosesNoWakeUpAsItsIndicesWrap) {
  const std::vector buffers = {driver.Offer("x")};
  for (int burst = 1, done = 0; done < 66'000; done += burst, burst = burst % 256 + 1) {
    for (int i = 0; i < burst; ++i) driver.Submit(0, buffers);
    for (int i = 0; i < burst; ++i) ASSERT_EQ(driver.Await(0).written, 0);
  }
}

TEST_P(Virtio, InterruptsOnlyWhenAsked) {
  for (const bool by_index : {true, false}) {
    VirtioDriver quiet = Driver(by_index ? 0 : kEventIndex);
    auto& available = quiet.ring(0).layout.available;
    const auto interrupts_after_one = [&] {
      quiet.Submit(0, {quiet.Offer("x")});
      EXPECT_TRUE(Eventually([&] { return quiet.ring(0).Poll().has_value(); }));
      quiet.status();  // Waits for the device's turn to end.
      return quiet.wiring().interrupts.load();
    };
    available.event = 1;
    available.flags = 1;
    EXPECT_EQ(interrupts_after_one(), 0);
    available.flags = by_index ? 1 : 0;
    EXPECT_EQ(interrupts_after_one(), 1);
    EXPECT_EQ(interrupts_after_one(), by_index ? 1 : 2);
  }
}

TEST_P(Virtio, MarksWhatItWritesDirty) {
  const GuestAddress area(1_GiB);
  Must(driver.memory().Create(area, Must(HostMemory::Anonymous(12_KiB)), {.log_dirty = true}));
  const auto tracker = driver.memory().TrackDirtyPages();
  driver.Call(0, {{{area, 8}}, {{area + 8_KiB, 8}, true}});
  EXPECT_THAT(tracker->Take(), ElementsAre(GuestRange{area + 8_KiB, 4_KiB}));
}

TEST_P(Virtio, ABadChainStopsItUntilItIsReset) {
  const Cap cap;
  using Chain = std::vector<DriverRing::Descriptor>;
  constexpr auto kNext = DriverRing::kNext;
  constexpr auto kIndirect = DriverRing::kIndirect;
  const auto table = [&](DriverRing::Descriptor entry) {
    return driver.Offer(StringOf(entry)).range.start.value();
  };
  const std::vector<std::pair<Chain, std::string>> cases = {
      {{{0, 1, kNext, 1}, {0, 1, kNext, 0}}, "loops"},
      {{{0, 1, kNext, 256}}, "descriptor 256 is outside"},
      {{{1_TiB, 1, 0, 0}}, "no guest memory"},
      {{{UINT64_MAX, 2, 0, 0}}, "no guest memory"},
      {{{16_MiB - 1, 2, DriverRing::kWrite, 0}}, "no guest memory"},
      {{{0, UINT32_MAX, 0, 0}}, "is over 64 MiB"},
      {{{0, 1, DriverRing::kWrite | kNext, 1}, {0, 1, 0, 0}}, "follows a writable"},
      {{{0, 17, kIndirect, 0}}, "malformed"},
      {{{0, 16400, kIndirect, 0}}, "malformed"},
      {{{1_TiB, 16, kIndirect, 0}}, "no guest memory"},
      {{{table({0, 16, kIndirect, 0}), 16, kIndirect, 0}}, "holds another"},
      {{{table({0, 1, kNext, 0}), 16, kIndirect, 0}}, "loops"},
  };
  for (const auto& [chain, cause] : cases) {
    std::ranges::copy(chain, driver.ring(0).layout.table.begin());
    driver.ring(0).Offer(0);
    driver.Notify();
    EXPECT_THAT(driver.AwaitFailure(),
                AllOf(HasSubstr("echo needs a reset: queue 0"), HasSubstr(cause)));
    driver.Submit(1, {driver.Offer("x")});
    driver.status();
    EXPECT_FALSE(driver.ring(1).Poll());
    driver.Initialize();
    EXPECT_TRUE(Echoes(driver));
  }
  driver.ring(0).layout.available.index = 257;
  driver.Notify();
  EXPECT_THAT(driver.AwaitFailure(), HasSubstr("257 requests"));
}

TEST_P(Virtio, GoesOnFromItsSavedState) {
  EXPECT_TRUE(Echoes(driver));
  virtio::State state = driver.Save();
  driver.Submit(0, {driver.Offer("x")});
  Dawdle();
  EXPECT_FALSE(driver.ring(0).Poll());
  driver.Migrate(std::make_shared<EchoDevice>());
  driver.Await(0);
  EXPECT_TRUE(Echoes(driver));

  state.queues.pop_back();
  EXPECT_THAT(driver.controller().Restore(state), FailsAs(Code::kInvalidArgument, "echo"));
}

// Keeps each request that begins with 'h', as a device does that waits for something outside.
struct HoldingDevice final : VirtioDevice {
  VirtioIdentity Identify() const override { return EchoDevice().Identify(); }
  void Serve(VirtioHost& host) override {
    while (std::optional chain = host.queue(0).Pop()) {
      char first = 0;
      chain->Read(0, WritableBytesOf(first));
      if (first == 'h') {
        held.push_back(*std::move(chain));
      } else {
        EchoDevice::Answer(host.queue(0), *std::move(chain));
      }
    }
  }
  void Reset() override { held.clear(); }

  std::vector<VirtioChain> held;
};

TEST_P(Virtio, AChainThatIsHeldAtASaveIsServedOnceAfterIt) {
  VirtioDriver holding(std::make_shared<HoldingDevice>(), {GetParam()});
  const uint16_t held = holding.Submit(0, {holding.Offer("hold")});
  const uint16_t later = holding.Submit(0, {holding.Offer("pass")});
  EXPECT_EQ(holding.Await(0).head, later);
  holding.Migrate(std::make_shared<EchoDevice>());
  EXPECT_EQ(holding.Await(0).head, held);
  const uint16_t next = holding.Submit(0, {holding.Offer("next")});
  EXPECT_EQ(holding.Await(0).head, next);
}

INSTANTIATE_TEST_SUITE_P(Transports, Virtio, testing::Values(Transport::kPci, Transport::kMmio));

struct VirtioPci : testing::Test {
  VirtioDriver driver{std::make_shared<EchoDevice>()};
  const uint64_t bar = driver.Pci(0x10, 4);
};

TEST_F(VirtioPci, ItsBarCanBeSizedAndMoved) {
  EXPECT_EQ(driver.Pci(0, 4), 0x106a'1af4);
  EXPECT_EQ(driver.Pci(1 << 15, 4), 0xffff'ffff);  // The next device.
  driver.Notify();
  driver.Pci(0x10, 4, 0xffff'ffff);
  EXPECT_EQ(driver.Pci(0x10, 4), 0xffff'c000);
  EXPECT_THAT(driver.wiring().doorbells, IsEmpty());
  driver.Pci(0x10, 4, bar + 64_KiB);
  EXPECT_EQ(driver.Access(bar + 0x12, 2), 0xffff);
  EXPECT_EQ(driver.Access(bar + 64_KiB + 0x12, 2), 2);
  driver.Pci(0x04, 2, 0);
  EXPECT_EQ(driver.Access(bar + 64_KiB + 0x12, 2), 0xffff);
}

TEST_F(VirtioPci, RestsWhileItIsNoBusMasterAndLeavesADisabledQueueAlone) {
  driver.Pci(0x04, 2, 0b010);
  for (const size_t queue : {0, 1}) driver.Submit(queue, {driver.Offer("x")});
  driver.Access(bar + 0x16, 2, 1);
  driver.Access(bar + 0x1c, 2, 0);
  EXPECT_FALSE(driver.ring(0).Poll());
  driver.Pci(0x04, 2, 0b110);
  driver.Await(0);
  driver.status();
  EXPECT_FALSE(driver.ring(1).Poll());
}

TEST_F(VirtioPci, ConfigurationSpaceReachesTheBar) {
  const uint64_t proxy = driver.FindCapability(5);
  driver.Pci(proxy + 8, 4, 0x14);
  driver.Pci(proxy + 12, 4, 1);
  EXPECT_EQ(driver.Pci(proxy + 16, 4), 15);
  driver.Pci(proxy + 16, 4, 0);
  EXPECT_EQ(driver.status(), 0);
}

TEST_F(VirtioPci, AMaskedVectorWaits) {
  const uint64_t msix = driver.FindCapability(0);
  const uint64_t control_of_queue_0 = bar + driver.Pci(msix + 4, 4) + 16 + 12;
  const uint64_t pending = bar + driver.Pci(msix + 8, 4);
  driver.Access(control_of_queue_0, 4, 1);
  driver.Submit(0, {driver.Offer("x")});
  ASSERT_TRUE(Eventually([&] { return driver.Access(pending, 8) == 0b10; }));
  driver.Pci(msix + 2, 2, 0xc000);
  driver.Access(control_of_queue_0, 4, 0);
  EXPECT_EQ(driver.wiring().interrupts, 0);
  driver.Pci(msix + 2, 2, 0x8000);
  EXPECT_EQ(driver.wiring().interrupts, 1);
  EXPECT_EQ(driver.wiring().last_msi_data, 101);
  EXPECT_EQ(driver.Access(pending, 8), 0);
}

}  // namespace
}  // namespace kvmcore
