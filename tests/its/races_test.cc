// MSIs racing with the commands that redirect or end them.
#include <atomic>

#include "support/gic.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

using namespace gits;  // NOLINT(google-build-using-namespace)

struct ItsRaces : testing::Test, Gic {
  ItsRaces() : Gic(2) {
    EXPECT_TRUE(
        driver.Run({Mapd(1, driver.Itt(0), 1), Mapc(0, 0), Mapc(1, 1), Mapti(1, 0, 8192, 0)}));
  }

  // Signals without pause, and counts the outcomes.
  std::jthread Storm() {
    return std::jthread([this](const std::stop_token& stop) {
      for (uint64_t i = 0; !stop.stop_requested(); ++i) {
        ++outcomes[static_cast<size_t>(Signal(1, 0))];
        if (i % 64 == 0) std::this_thread::yield();
      }
    });
  }
  uint64_t Count(Delivery delivery) const { return outcomes[static_cast<size_t>(delivery)]; }
  // Long enough for a signal that was under way to end.
  void AwaitSignals() const {
    const auto total = [&] { return outcomes[0] + outcomes[1] + outcomes[2]; };
    for (const uint64_t goal = total() + 2; total() < goal;) std::this_thread::yield();
  }

  static constexpr int kRounds = 3000;
  std::array<std::atomic<uint64_t>, 3> outcomes{};
};

TEST_F(ItsRaces, MoviLeavesNothingAtTheOldTarget) {
  const std::jthread device = Storm();
  for (uint32_t round = 1; round < kRounds; ++round) {
    ASSERT_TRUE(driver.Run(OnEvent(kMovi, 1, 0, round % 2)));
    AwaitSignals();
    ASSERT_EQ(sink->Acknowledge(1 - round % 2), std::nullopt);
    ASSERT_EQ(sink->Acknowledge(round % 2), 8192);
  }
  EXPECT_EQ(Count(Delivery::kDropped), 0);
}

// The device waits for each interrupt to be taken, by a vCPU that sleeps, before it sends the next.
TEST_F(ItsRaces, NoneIsLostOrDoubledWhileItMoves) {
  std::atomic<int> taken = 0;
  const auto vcpu = [&](const std::stop_token& stop, uint32_t target) {
    const std::stop_callback wake(stop, [&] { sink->Wake(target); });
    for (; !stop.stop_requested(); sink->Wait(target))
      taken += static_cast<int>(TakeAll(target).size());
  };
  const std::array vcpus = {std::jthread(vcpu, 0), std::jthread(vcpu, 1)};
  const std::jthread mover([&](const std::stop_token& stop) {
    for (uint32_t i = 0; !stop.stop_requested(); ++i, std::this_thread::yield())
      driver.Run(OnEvent(kMovi, 1, 0, i % 2));
  });
  for (int sent = 1; sent <= kRounds; ++sent) {
    ASSERT_EQ(Signal(1, 0), Delivery::kPending);
    ASSERT_TRUE(Eventually([&] { return taken >= sent; }));
    ASSERT_EQ(taken, sent);
  }
}

TEST_F(ItsRaces, NothingArrivesAfterDiscard) {
  const std::jthread device = Storm();
  for (int round = 0; round < kRounds; ++round) {
    ASSERT_TRUE(driver.Run(OnEvent(kDiscard, 1, 0)));
    AwaitSignals();
    ASSERT_EQ(sink->Acknowledge(0), std::nullopt);
    ASSERT_TRUE(driver.Run(Mapti(1, 0, 8192, 0)));
  }
}

TEST_F(ItsRaces, NothingArrivesAfterDisabling) {
  const std::jthread device = Storm();
  for (int round = 0; round < kRounds; ++round) {
    driver.Write<uint32_t>(kCtlr, 0);
    sink->Acknowledge(0);
    AwaitSignals();
    ASSERT_EQ(sink->Acknowledge(0), std::nullopt);
    driver.Write<uint32_t>(kCtlr, 1);
  }
}

TEST_F(ItsRaces, WhatWasAcceptedSurvivesTurningLpisOff) {
  uint64_t taken = 0;
  {
    const std::jthread device = Storm();
    for (int round = 0; round < 200; ++round) {
      taken += sink->Acknowledge(0) ? 1 : 0;
      ASSERT_OK(sink->DisableLpis(0));
      ASSERT_OK(sink->EnableLpis(0, kPropbaser, Pendbaser(0)));
      AwaitSignals();
    }
  }
  EXPECT_EQ(taken + TakeAll(0).size(), Count(Delivery::kPending));
}

}  // namespace
}  // namespace kvmcore
