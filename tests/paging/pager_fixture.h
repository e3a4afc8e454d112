// A pager over test doubles, on this host's paths and on those of an older, stricter one.
#pragma once

#include "paging/fake_store.h"
#include "paging/pager_loop.h"
#include "support/memory.h"
#include "support/testing.h"

namespace kvmcore {

struct PagerFixture : testing::TestWithParam<bool> {
  static constexpr uint64_t kPages = 4096;

  ~PagerFixture() override { gate.Open(); }

  void Start(PagerOptions options) {
    if (options.size == 0) options.size = kPages * kFrameSize;
    pager = Must(CreatePager(memory, options, {.move = GetParam(), .io_uring = GetParam()}));
    slot = Must(memory.Create(Page(0), pager->host()));
  }
  HostRange HostPages(uint64_t first, uint64_t count) const {
    return pager->host().Slice(first * kFrameSize, count * kFrameSize).range();
  }
  void Fill(uint64_t first, uint64_t count) {
    for (uint64_t page = first; page < first + count; ++page) Poke(memory, Page(page), ~page);
  }
  void ExpectFilled(uint64_t first, uint64_t count) const {
    for (uint64_t page = first; page < first + count; ++page)
      ASSERT_EQ(Peek(memory, Page(page)), ~page) << page;
  }

  const std::shared_ptr<FakeStore> source = std::make_shared<FakeStore>();
  const std::shared_ptr<FakeStore> swap = std::make_shared<FakeStore>();
  Gate gate;
  GuestMemory memory;
  std::unique_ptr<Pager> pager;
  SlotId slot;
};

#define PAGER_SUITE(name)                                             \
  using name = PagerFixture; /* NOLINT(bugprone-macro-parentheses) */ \
  INSTANTIATE_TEST_SUITE_P(Pager, name, testing::Bool(),              \
                           [](const auto& host) { return host.param ? "ThisHost" : "OldHost"; })

}  // namespace kvmcore
