#include "machine/pause_gate.h"

#include <atomic>
#include <future>
#include <mutex>

#include "support/testing.h"

namespace kvmcore {
namespace {

using enum PauseGate::Passage;

TEST(PauseGate, KicksThoseInsideAndWaitsForThem) {
  std::vector<size_t> kicked;
  PauseGate gate(3, [&](size_t vcpu) { kicked.push_back(vcpu); });
  EXPECT_EQ(gate.Enter(1), kDirect);
  gate.Close();
  EXPECT_THAT(kicked, ElementsAre(1));
  const std::future<void> empty = std::async(std::launch::async, [&] { gate.AwaitEmpty(); });
  EXPECT_EQ(empty.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  gate.Leave(1);
}

TEST(PauseGate, OpensWhenTheLastCloserHas) {
  PauseGate gate(1, [](size_t) {});
  gate.Close();
  gate.Close();
  auto entry = std::async(std::launch::async, [&] { return gate.Enter(0); });
  gate.Open();
  EXPECT_EQ(entry.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  gate.Open();
  EXPECT_EQ(entry.get(), kAfterPause);
  gate.Leave(0);
  EXPECT_EQ(gate.Enter(0), kDirect);
}

TEST(PauseGate, ShuttingDownReleasesWaiters) {
  PauseGate gate(1, [](size_t) {});
  gate.Close();
  auto entry = std::async(std::launch::async, [&] { return gate.Enter(0); });
  gate.ShutDown();
  EXPECT_EQ(entry.get(), kShutDown);
}

TEST(PauseGate, AVcpuMayCloseItWhileOthersWaitForItsLock) {
  PauseGate gate(4, [](size_t) {});
  std::mutex device;
  std::atomic<int> inside = 0;
  std::vector<std::jthread> vcpus(4);
  for (size_t vcpu = 0; vcpu < vcpus.size(); ++vcpu) {
    vcpus[vcpu] = std::jthread([&, vcpu] {
      for (int exit = 0; exit < 2000; ++exit) {
        gate.Enter(vcpu);
        ++inside;
        std::this_thread::yield();
        --inside;
        gate.Leave(vcpu);

        const std::scoped_lock lock(device);
        gate.Close();
        gate.AwaitEmpty();
        EXPECT_EQ(inside, 0);
        gate.Open();
      }
    });
  }
}

}  // namespace
}  // namespace kvmcore
