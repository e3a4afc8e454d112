// Clones with no guest: threads touch their memory instead.
#include "cache/cache_fixture.h"
#include "cache/clone_pager.h"
#include "support/memory.h"

namespace kvmcore::cache {
namespace {

struct Clone {
  explicit Clone(std::shared_ptr<CachedImage> cached, bool watched = false)
      : image(std::move(cached)),
        working_set(image->uncached(), {}),
        mapping(Must(CloneMapping::Create(*image, PageSize::kBase, watched))),
        pager(
            Must(ClonePager::Start({.memory = memory,
                                    .image = *image,
                                    .mapping = *mapping,
                                    .working_set = working_set,
                                    .on_failure = [this](const absl::Status&) { ++failures; }}))) {
    Must(memory.Create(Page(0), mapping->host()));
  }

  std::vector<uint64_t> ReadAll() const {
    std::vector<uint64_t> words(image->size() / 8);
    Must(memory.Read(Page(0), std::as_writable_bytes(std::span(words))));
    return words;
  }

  std::atomic<int> failures = 0;
  GuestMemory memory;
  const std::shared_ptr<CachedImage> image;
  snapshot::WorkingSet working_set;
  const std::unique_ptr<CloneMapping> mapping;
  const std::unique_ptr<ClonePager> pager;
};

using Clones = CacheFixture;

TEST_F(Clones, RandomWritesAndDiscardsAgreeWithAModel) {
  SaveNoise("0");
  for (int round = 1; round <= 6; ++round) {
    const std::string name = std::to_string(round);
    ASSERT_OK(
        SaveChanges(Scribble(round % 2 == 0 ? 300 : 1500), name, {}, std::to_string(round - 1)));
    cache_size = round % 3 == 0 ? 5_MiB : 100_MiB;
    ASSERT_OK(DropCache(scratch.options()));
    if (round > 3) Warm(name);

    Clone clone(Open(name), /*watched=*/round % 2 == 0);
    std::vector<uint64_t> expected = model;
    for (int step = 0; step < 300; ++step) {
      const uint64_t word = random() % expected.size();
      const uint64_t choice = random() % 8;
      if (choice == 0) {
        const uint64_t start = AlignDown(word * 8, kFrameSize);
        const Extent extent = {start, std::min((1 + random() % 40) * kFrameSize, size() - start)};
        ASSERT_OK(clone.mapping->Discard(extent));
        std::memset(&expected[start / 8], 0, extent.size);
      } else if (choice < 3) {
        expected[word] = random();
        Poke(clone.memory, GuestAddress(word * 8), expected[word]);
      } else {
        ASSERT_EQ(Peek(clone.memory, GuestAddress(word * 8)), expected[word]) << round;
      }
      if (step == 150) clone.mapping->StopWatching();
    }
    ASSERT_TRUE(clone.ReadAll() == expected) << round;
    ASSERT_TRUE(Clone(Open(name)).ReadAll() == model) << round;
  }
}

TEST_F(Clones, WhatADyingOneLeavesInTheHolesIsNeverSeen) {
  SaveNoise("a");
  const Clone running(Open("a"));
  PutRubbishInHoles(*running.image);
  EXPECT_TRUE(running.ReadAll() == model);
}

TEST_F(Clones, AWindowThatOneHasNeededCostsTheNextNoFault) {
  SaveNoise("a");
  const Clone first(Open("a"));
  EXPECT_EQ(Peek(first.memory, GuestAddress(3_MiB)), model[3_MiB / 8]);
  EXPECT_TRUE(Eventually([&] { return scratch.held_bytes() == kWindowSize; }));

  const Clone second(Open("a"));
  EXPECT_EQ(Peek(second.memory, GuestAddress(2_MiB)), model[2_MiB / 8]);
  EXPECT_EQ(second.pager->stats().faults, 0);
  EXPECT_GT(first.pager->stats().faults, 0);
}

TEST_F(Clones, DamageFailsTheOneThatNeedsItAndSpoilsNothing) {
  SaveNoise("a");
  const auto chunk = ImageOf(shelf["a"])->files()[0].Find(3_MiB / snapshot::kChunkSize);
  FlipByte(shelf["a"].memory, chunk.value_or(snapshot::Chunk()).offset);
  for (int round = 0; round < 2; ++round) {
    const Clone clone(Open("a"));
    EXPECT_EQ(Peek(clone.memory, GuestAddress(2_MiB)), model[2_MiB / 8]);
    uint64_t word = 0;
    EXPECT_THAT(clone.memory.Read(GuestAddress(3_MiB), WritableBytesOf(word)),
                FailsAs(Code::kDataLoss, "0x300000"));
    EXPECT_EQ(clone.failures, 1);
  }
}

}  // namespace
}  // namespace kvmcore::cache
