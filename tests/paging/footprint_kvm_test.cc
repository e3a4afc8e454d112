#include <malloc.h>

#include <iostream>
#include <random>

#include "paging/pager_fixture.h"
#include "support/files.h"

namespace kvmcore {
namespace {

// `before` is the process's anonymous memory from when it had no pager.
uint64_t OverheadAtRest(const Pager& pager, uint64_t before) {
  uint64_t overhead = 0;
  EXPECT_TRUE(Eventually([&] {
    const PagerStats first = pager.stats();
    Dawdle();
    overhead = ProcessBytes(getpid(), "RssAnon") - before - first.resident_bytes;
    Dawdle();
    const PagerStats second = pager.stats();
    return first.evicted == second.evicted && first.loaded == second.loaded;
  }));
  return overhead;
}

// Goes through all of the memory under a limit, so that every page's state is in use.
void ExpectSmallOverhead(uint64_t size) {
  malloc_trim(0);
  const uint64_t before = ProcessBytes(getpid(), "RssAnon");
  GuestMemory memory;
  const auto pager = Must(Pager::Create(
      memory, {.size = size, .limit = 512_MiB, .swap = Must(CreateSwapFile(kDiskDirectory))}));
  Must(memory.Create(Page(0), pager->host()));
  for (uint64_t page = 0; page < size / kFrameSize; ++page) {
    // Zeros in the middle spare the disk. At the end they would hide, as the kernel can share them.
    const uint64_t offset = page * kFrameSize;
    Poke(memory, Page(page), offset < 64_MiB || offset > size - 768_MiB ? 1 : 0);
  }
  for (uint64_t page = 0; page < 64_MiB / kFrameSize; ++page)
    ASSERT_EQ(Peek(memory, Page(page)), 1);

  const uint64_t overhead = OverheadAtRest(*pager, before);
  std::cout << "The pager's own memory for " << FormatSize(size) << ": " << FormatSize(overhead)
            << '\n';
  EXPECT_LT(overhead, size / 500);
}

TEST(Footprint, LongPagerOf2GiB) { ExpectSmallOverhead(2_GiB); }
TEST(Footprint, LongPagerOf20GiB) { ExpectSmallOverhead(20_GiB); }

TEST(Footprint, ReadsOfManySizesLeaveThePagerSmall) {
  constexpr uint64_t kPages = 128_MiB / kFrameSize;
  constexpr uint64_t kLongestRun = 200;
  malloc_trim(0);
  const uint64_t before = ProcessBytes(getpid(), "RssAnon");
  GuestMemory memory;
  const auto pager = Must(Pager::Create(memory, {.size = kPages * kFrameSize,
                                                 .limit = 64_MiB,
                                                 .swap = Must(CreateSwapFile(kDiskDirectory))}));
  Must(memory.Create(Page(0), pager->host()));
  for (uint64_t page = 0; page < kPages; ++page) Poke(memory, Page(page), ~page);

  const auto read_runs = [&](std::minstd_rand random) {
    for (int run = 0; run < 250; ++run) {
      const uint64_t first = random() % (kPages - kLongestRun);
      const uint64_t end = first + random() % kLongestRun;
      for (uint64_t page = first; page < end; ++page) ASSERT_EQ(Peek(memory, Page(page)), ~page);
    }
  };
  std::vector<std::jthread> readers;
  for (int seed = 1; seed <= 4; ++seed) readers.emplace_back(read_runs, std::minstd_rand(seed));
  readers.clear();
  EXPECT_LT(static_cast<int64_t>(OverheadAtRest(*pager, before)), int64_t{2_MiB});
}

}  // namespace
}  // namespace kvmcore
