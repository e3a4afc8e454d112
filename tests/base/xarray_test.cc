#include "base/xarray.h"

#include <map>
#include <random>

#include "base/read_domain.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(XArray, AgreesWithAMapAndStaysSmall) {
  std::mt19937 random(1);
  const auto draw = [&]() -> uint32_t {
    return random() & std::array{0x3fU, 0xf0000f0fU, 0x80808080U}[random() % 3];
  };
  XArray array;
  std::map<uint32_t, uint64_t> model;
  for (uint64_t round = 1; round <= 20'000; ++round) {
    const uint32_t key = round % 500 == 0 ? ~0U : draw();
    const uint64_t value = random() % 10 < (round / 5000 % 2 == 0 ? 8 : 1) ? round : 0;
    ASSERT_EQ(array.Exchange(key, value), std::exchange(model[key], value));
    if (value == 0) model.erase(key);
    array.Reclaim();
    ASSERT_LE(array.bytes(), model.size() * 2 * 264);

    const uint32_t probe = draw();
    ASSERT_EQ(array.Load(probe), model.contains(probe) ? model[probe] : 0);
  }
  for (const auto& [key, value] : model) ASSERT_EQ(array.Exchange(key, 0), value);
  array.Reclaim();
  EXPECT_EQ(array.bytes(), 0);
}

TEST(XArray, AStableEntryIsFoundWhileTheTreeChangesAroundIt) {
  constexpr uint32_t kStable = 0x12345678;
  XArray array;
  ReadDomain domain;
  array.Exchange(kStable, 7);
  const std::jthread reader([&](const std::stop_token& stop) {
    for (uint32_t bit = 0; !stop.stop_requested(); ++bit, std::this_thread::yield()) {
      const ReadSection section = domain.Enter();
      ASSERT_EQ(array.Load(kStable), 7);
      const uint32_t other = kStable ^ 1U << bit % 32;
      ASSERT_THAT(array.Load(other), testing::AnyOf(0, other));
    }
  });
  std::mt19937 random(1);
  for (int round = 0; round < 50'000; ++round) {
    const uint32_t key = kStable ^ 1U << random() % 32;
    array.Exchange(key, random() % 2 * key);
    domain.Synchronize();
    array.Reclaim();
  }
}

}  // namespace
}  // namespace kvmcore
