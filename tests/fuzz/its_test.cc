#include "fuzz/its.h"

#include <random>

#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(ItsFuzzer, SurvivesRandomInput) {
  std::mt19937 random(1);
  uint64_t accepted = 0;
  for (int round = 0; round < 60; ++round) {
    std::vector<uint8_t> input(1500);
    std::ranges::generate(input, std::ref(random));
    const ItsStats stats = ItsFuzzer(input).Run();
    accepted += stats.commands - stats.command_errors;
  }
  EXPECT_GT(accepted, 500);
}

}  // namespace
}  // namespace kvmcore
