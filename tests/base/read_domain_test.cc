#include "base/read_domain.h"

#include <latch>

#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(ReadDomain, WaitsForASleepingReaderOfItsOwnDomainOnly) {
  ReadDomain domain;
  ReadDomain other;
  std::atomic<bool> synchronized = false;
  std::jthread writer;
  {
    const ReadSection outer = domain.Enter();
    other.Synchronize();
    writer = std::jthread([&] {
      domain.Synchronize();
      synchronized = true;
    });
    Dawdle();
    {
      const ReadSection nested = domain.Enter();
    }
    Dawdle();
    EXPECT_FALSE(synchronized);
  }
  EXPECT_TRUE(Eventually([&] { return synchronized.load(); }));
}

TEST(ReadDomain, ReadersNeverSeeRetiredData) {
  ReadDomain domain;
  std::array<int, 2> versions = {1, 0};
  std::atomic<int*> current = versions.data();
  std::latch started(3);
  const auto read = [&](const std::stop_token& stop) {
    started.count_down();
    while (!stop.stop_requested()) {
      {
        const ReadSection section = domain.Enter();
        ASSERT_EQ(*current.load(), 1);
      }
      std::this_thread::yield();
    }
  };
  const std::array readers = {std::jthread(read), std::jthread(read), std::jthread(read)};
  started.wait();

  for (int round = 1; round < 50'000; ++round) {
    versions[round % 2] = 1;
    int* retired = current.exchange(&versions[round % 2]);
    domain.Synchronize();
    *retired = 0;
  }
}

}  // namespace
}  // namespace kvmcore
