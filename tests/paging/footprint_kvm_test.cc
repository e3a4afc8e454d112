#include <malloc.h>

#include <iostream>

#include "paging/pager_fixture.h"
#include "support/files.h"

namespace kvmcore {
namespace {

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

  uint64_t overhead = 0;
  ASSERT_TRUE(Eventually([&] {
    const PagerStats first = pager->stats();
    Dawdle();
    overhead = ProcessBytes(getpid(), "RssAnon") - before - first.resident_bytes;
    Dawdle();
    const PagerStats second = pager->stats();
    return first.evicted == second.evicted && first.loaded == second.loaded;
  }));
  std::cout << "The pager's own memory for " << FormatSize(size) << ": " << FormatSize(overhead)
            << '\n';
  EXPECT_LT(overhead, size / 500);
}

TEST(Footprint, LongPagerOf2GiB) { ExpectSmallOverhead(2_GiB); }
TEST(Footprint, LongPagerOf20GiB) { ExpectSmallOverhead(20_GiB); }

}  // namespace
}  // namespace kvmcore
