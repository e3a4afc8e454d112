#include "memory/flat_index.h"

#include <map>
#include <random>

#include "support/testing.h"

namespace kvmcore {
namespace {

// The `reach` of the second entry that a search comes to, or 0.
template <typename Search>
uint64_t SecondOf(const FlatIndex& index, Search search, uint64_t address) {
  int seen = 0;
  const FlatIndex::Entry* entry =
      (index.*search)(address, [&](const auto&) { return ++seen == 2; });
  return entry != nullptr ? entry->reach : 0;
}

void ExpectTheSameAround(uint64_t address, const FlatIndex& index,
                         const std::map<uint64_t, uint64_t>& model) {
  const FlatIndex::Found found = index.Floor(address);
  const auto above = model.upper_bound(address);
  if (above == model.begin()) {
    ASSERT_GE(found.offset, found.entry.reach);
    return;
  }
  const auto floor = std::prev(above);
  ASSERT_EQ(found.entry.reach, floor->second);
  ASSERT_EQ(SecondOf(index, &FlatIndex::SearchUp, address),
            above != model.end() ? above->second : 0);
  ASSERT_EQ(SecondOf(index, &FlatIndex::SearchDown, address),
            floor != model.begin() ? std::prev(floor)->second : 0);
}

// Grows and shrinks an index beside a `std::map`, with keys from `draw`.
template <typename Draw>
void RunAgainstMap(Draw draw) {
  std::mt19937_64 random(1);
  FlatIndex index;
  std::map<uint64_t, uint64_t> model;
  for (uint64_t round = 1; round <= 24'000; ++round) {
    const bool growing = round / 6000 % 2 == 0;
    const uint64_t key = draw(random);
    if (model.empty() || random() % 10 < (growing ? 9 : 1)) {
      index.Put(key, {.reach = round});
      model[key] = round;
    } else {
      auto victim = model.lower_bound(round % 2000 < 1000 ? key : 0);
      if (victim == model.end()) --victim;
      index.Erase(victim->first);
      model.erase(victim);
    }

    for (const uint64_t address : {draw(random), key, key - 1, ~uint64_t{0}}) {
      SCOPED_TRACE(round);
      ASSERT_NO_FATAL_FAILURE(ExpectTheSameAround(address, index, model));
    }
  }
}

TEST(FlatIndex, EvenlySpread) {
  RunAgainstMap([](auto& random) { return random() % 20'000; });
}
TEST(FlatIndex, Skewed) {
  RunAgainstMap([](auto& random) { return random() >> (12 + random() % 45); });
}
TEST(FlatIndex, Ascending) {
  RunAgainstMap([next = uint64_t{0}](auto& /*random*/) mutable { return next += 4096; });
}

}  // namespace
}  // namespace kvmcore
