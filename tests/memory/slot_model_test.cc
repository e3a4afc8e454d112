#include "memory/random_changes.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

template <typename Predicate>
std::vector<Slot> Where(const SlotModel& model, const Predicate& predicate) {
  std::vector<Slot> slots;
  std::ranges::copy_if(model.slots, std::back_inserter(slots), predicate);
  return slots;
}

void ExpectSameAt(const MemoryView& view, const SlotModel& model, GuestAddress address,
                  SlotCache& cache) {
  const std::vector<Slot> there =
      Where(model, [&](const Slot& s) { return s.range().Contains(address); });
  const Slot* found = view.Find(FrameOf(address));
  ASSERT_EQ(view.Find(FrameOf(address), cache), found);
  ASSERT_EQ(found != nullptr, !there.empty());
  if (found == nullptr) {
    EXPECT_TRUE(view.Translate(address).empty());
    return;
  }
  EXPECT_EQ(found, view.Find(there[0].id));
  EXPECT_EQ(view.Translate(address).data(), there[0].host.data() + (address - there[0].address));
  EXPECT_EQ(view.Translate(address).size(), there[0].range().end() - address);
}

void ExpectSameRanges(const MemoryView& view, const SlotModel& model, GuestRange guest,
                      HostRange host) {
  std::vector<Slot> visited;
  const auto visit = [&](const Slot& slot) { visited.push_back(slot); };
  view.ForEachSlot(guest, visit);
  EXPECT_TRUE(std::ranges::is_sorted(visited, {}, &Slot::address));
  EXPECT_EQ(Describe(visited),
            Describe(Where(model, [&](const Slot& s) { return s.range().Overlaps(guest); })));
  visited.clear();
  view.ForEachSlot(host, visit);
  EXPECT_EQ(Describe(visited),
            Describe(Where(model, [&](const Slot& s) { return s.host.range().Overlaps(host); })));
}

void RunAgainstModel(uint64_t seed, uint32_t max_slots, uint64_t frames, int rounds) {
  RandomChanges random(seed, frames);
  GuestMemory memory({.max_slots = max_slots});
  SlotModel model{max_slots};
  SlotCache cache;
  int accepted = 0;
  for (int round = 0; round < rounds && !testing::Test::HasFailure(); ++round) {
    SCOPED_TRACE(round);
    std::vector<SlotChange> batch(1 + random.Below(3));
    SlotModel next = model;
    bool valid = true;
    for (SlotChange& change : batch) {
      change = random.Next(next, round < rounds / 2 ? 70 : 10);  // Grow, then shrink.
      valid = valid && next.Apply(change);
    }

    const uint64_t generation = memory.View().generation();
    const auto created = memory.Apply(batch);
    ASSERT_EQ(created.ok(), valid) << created.status();
    if (valid) {
      ++accepted;
      for (const SlotId id : *created) std::ranges::find(next.slots, SlotId(), &Slot::id)->id = id;
      model = std::move(next);
    }

    const MemoryView view = memory.View();
    EXPECT_EQ(view.generation() > generation, valid);
    EXPECT_EQ(view.slot_count(), model.slots.size());
    uint64_t bytes = 0;
    for (const Slot& slot : model.slots) bytes += slot.host.size();
    EXPECT_EQ(view.total_bytes(), bytes);
    const GuestAddress address(random.Below(frames * kFrameSize));
    ExpectSameAt(view, model, address, cache);
    ExpectSameAt(view, model, address + kFrameSize, cache);
    ExpectSameRanges(view, model, {address, random.Below(64_KiB)},
                     random.pool().Slice(random.Below(1_MiB), random.Below(16_KiB)).range());
  }
  EXPECT_GT(accepted, rounds / 10);
  EXPECT_EQ(Describe(SlotsOf(memory)), Describe(model.slots));
}

TEST(SlotModel, Crowded) { RunAgainstModel(1, 12, 80, 4000); }
TEST(SlotModel, Roomy) { RunAgainstModel(2, 300, 4000, 2000); }
TEST(SlotModel, LongManySlots) { RunAgainstModel(3, 3000, 40'000, 12'000); }

}  // namespace
}  // namespace kvmcore
