#include <sys/mman.h>
#include <sys/stat.h>

#include <random>

#include "paging/pager_fixture.h"
#include "support/files.h"

namespace kvmcore {
namespace {

PAGER_SUITE(Eviction);

// By the kernel's account.
size_t PresentPages(const HostMemory& host) {
  std::vector<unsigned char> present(host.size() / kFrameSize);
  MustSucceed(mincore(host.data(), host.size(), present.data()), "mincore");
  return std::ranges::count_if(present, [](unsigned char flags) { return (flags & 1) != 0; });
}

TEST_P(Eviction, HoldsALimitThatChanges) {
  Start({.limit = 4_MiB, .swap = swap});
  for (uint64_t page = 0; page < kPages; page += 64) {
    Fill(page, 64);
    ASSERT_LE(pager->stats().resident_bytes, 4_MiB);
    ASSERT_LE(PresentPages(pager->host()), 1024);
  }
  ASSERT_OK(pager->SetLimit(1_MiB));
  EXPECT_TRUE(Eventually([&] { return pager->stats().resident_bytes <= 1_MiB; }));
  EXPECT_LE(PresentPages(pager->host()), 256);
  ASSERT_OK(pager->SetLimit(1_GiB));
  ExpectFilled(0, kPages);
  EXPECT_EQ(PresentPages(pager->host()), kPages);
}

TEST_P(Eviction, ReachesALoweredLimitUnderLoad) {
  swap->on_write = [](uint64_t, uint64_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return absl::OkStatus();
  };
  Start({.limit = 8_MiB, .swap = swap});
  Fill(0, kPages);
  const std::jthread load([&](const std::stop_token& stop) {
    for (uint64_t page = 0; !stop.stop_requested(); ++page) Fill(page % kPages, 1);
  });
  ASSERT_OK(pager->SetLimit(2_MiB));
  EXPECT_TRUE(Eventually([&] { return pager->stats().resident_bytes <= 2_MiB; }));
}

TEST_P(Eviction, PrefersColdPages) {
  Start({.limit = 4_MiB, .swap = swap});
  Fill(0, 64);
  for (uint64_t page = 64; page < kPages; page += 8) {
    Fill(page, 8);
    ExpectFilled(0, 64);
  }
  EXPECT_GT(pager->stats().evicted, kPages / 2);
  EXPECT_GT(pager->stats().second_chances, 0);
  EXPECT_LT(swap->ReadsOf(0, 64), 64);  // Evicting blindly would read each three times.
}

TEST_P(Eviction, AWorkingSetJustUnderTheLimitSettles) {
  Start({.size = 4_MiB + 4_KiB, .limit = 4_MiB, .swap = swap});
  for (uint64_t i = 0; i < 950; ++i) Fill(949 - i, 1);
  EXPECT_TRUE(Eventually([&] {
    const uint64_t faults = pager->stats().faults;
    for (uint64_t i = 0; i < 950; ++i) ExpectFilled(949 - i, 1);
    Dawdle();
    ExpectFilled(0, 950);
    return pager->stats().faults == faults;
  }));
}

TEST_P(Eviction, ZerosAreNotWritten) {
  Start({.limit = 1_MiB, .swap = swap});
  for (uint64_t page = 0; page < kPages; ++page) ASSERT_EQ(Peek(memory, Page(page)), 0);
  EXPECT_GT(pager->stats().evicted_zeros, kPages - 512);
  EXPECT_THAT(swap->written, IsEmpty());
}

TEST_P(Eviction, APageComesBackWhileItIsBeingWritten) {
  swap->on_write = gate.Holding(0, 0);
  Start({.limit = 4_MiB, .swap = swap});
  Fill(0, 2000);
  EXPECT_EQ(gate.held, 1);
  Poke(memory, Page(0), 42);
  gate.Open();
  Fill(1, kPages - 1);
  EXPECT_EQ(Peek(memory, Page(0)), 42);
}

TEST_P(Eviction, LeavesPinnedPagesAloneEvenPastTheLimit) {
  Start({.limit = 1_MiB, .swap = swap});
  {
    const Pin pin = Must(memory.PinRange({Page(0) + 1, 2_MiB - 2}, Access::kWrite));
    Fill(0, 600);
    ASSERT_OK(pager->Discard(HostPages(0, 512)));
    EXPECT_EQ(PresentPages(pager->host().Slice(0, 2_MiB)), 512);
  }
  EXPECT_TRUE(Eventually([&] { return pager->stats().resident_bytes <= 1_MiB; }));
  ExpectFilled(0, 600);
}

TEST_P(Eviction, DiscardedPagesAreZerosWhereverTheyWere) {
  Start({.source = source, .limit = 2_MiB, .swap = swap});
  ASSERT_OK(memory.ChangeFlags(slot, {.log_dirty = true}));
  Fill(0, 2000);
  const auto tracker = memory.TrackDirtyPages();
  ASSERT_OK(pager->Discard(HostPages(1, kPages - 2)));
  EXPECT_THAT(tracker->Take(), ElementsAre(GuestRange{Page(1), (kPages - 2) * kFrameSize}));
  for (uint64_t page = 1; page < kPages - 1; ++page) ASSERT_EQ(Peek(memory, Page(page)), 0) << page;
  ExpectFilled(0, 1);
  EXPECT_EQ(Peek(memory, Page(kPages - 1)), Pattern(kPages - 1));
}

TEST_P(Eviction, TheSwapFileReusesItsSpaceAndBypassesThePageCache) {
  const std::shared_ptr<PageStore> file = Must(CreateSwapFile(kDiskDirectory));
  const auto allocated = [&] {
    struct stat info{};
    MustSucceed(fstat(file->fd(), &info), "fstat");
    return static_cast<uint64_t>(info.st_blocks) * 512;
  };
  Start({.limit = 4_MiB, .swap = file});
  for (int round = 0; round < 3; ++round) Fill(0, kPages);
  ExpectFilled(0, kPages);
  EXPECT_THAT(allocated(), AllOf(testing::Ge(12_MiB), testing::Le(17_MiB)));
  EXPECT_EQ(PresentPages(Must(HostMemory::File(file->fd(), 0, 8_MiB, Sharing::kShared))), 0);
  ASSERT_OK(pager->Discard(pager->host().range()));
  EXPECT_LT(allocated(), 1_MiB);

  EXPECT_THAT(CreateSwapFile("/dev/shm"), FailsAs(Code::kInvalidArgument, "in memory"));
  EXPECT_THAT(CreateSwapFile("/no/such"), FailsWith("No such file"));
}

// Each thread owns every third run of 8 pages, and knows what those must hold.
void Stress(PagerFixture& test, int rounds) {
  test.Start({.limit = 2_MiB, .swap = Must(CreateSwapFile(kDiskDirectory))});
  GuestMemory& memory = test.memory;
  const std::jthread meddler([&](const std::stop_token& stop) {
    for (uint64_t round = 0; !stop.stop_requested(); ++round) {
      const SlotId alias = Must(memory.Create(GuestAddress(1_GiB), test.pager->host()));
      Must(memory.Move(alias, GuestAddress(2_GiB)));
      Must(memory.ChangeFlags(test.slot, {.log_dirty = round % 2 == 0}));
      Must(memory.Delete(alias));
      Must(test.pager->SetLimit((1 + round % 5) * 1_MiB));
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  });
  const auto write = [&](uint64_t owner) {
    std::mt19937_64 random(owner);
    std::map<uint64_t, uint64_t> model;
    const auto word_of = [](uint64_t page) { return Page(page) + page * 8 % kFrameSize; };
    for (int round = 0; round < rounds; ++round) {
      const uint64_t first = (random() % 100 * 3 + owner) * 8;
      const uint64_t count = 1 + random() % 8;
      const bool discard = random() % 10 == 0;
      if (discard) Must(test.pager->Discard(test.HostPages(first, count)));
      for (uint64_t page = first; page < first + count; ++page) {
        if (discard) model[page] = 0;
        for (int i = 0; i < 20; ++i) {
          ASSERT_EQ(Peek(memory, word_of(page)), model[page]) << page;
          Poke(memory, word_of(page), ++model[page]);
        }
      }
    }
    for (const auto& [page, value] : model) ASSERT_EQ(Peek(memory, word_of(page)), value) << page;
  };
  {
    const std::array writers = {std::jthread(write, 0), std::jthread(write, 1),
                                std::jthread(write, 2)};
  }
  EXPECT_GT(test.pager->stats().evicted, rounds);
}

TEST_P(Eviction, LosesNoByteUnderStress) { Stress(*this, 500); }
TEST_P(Eviction, LongLosesNoByteUnderStress) { Stress(*this, 10'000); }

}  // namespace
}  // namespace kvmcore
