#include <numeric>
#include <random>

#include "paging/pager_fixture.h"
#include "support/cap.h"
#include "support/files.h"

namespace kvmcore {
namespace {

PAGER_SUITE(PageIn);

TEST_P(PageIn, ARunIsReadAheadAndEachPageReadOnce) {
  Start({.source = source});
  for (uint64_t page = 0; page < kPages; ++page) ASSERT_EQ(Peek(memory, Page(page)), Pattern(page));
  const PagerStats stats = pager->stats();
  EXPECT_EQ(source->ReadsOf(0, kPages), kPages);
  EXPECT_LT(stats.faults, kPages / 16);
  EXPECT_GT(stats.read_ahead, kPages - 16);
  EXPECT_GT(stats.read_ahead_used, 0);
  EXPECT_EQ(stats.resident_bytes, kPages * kFrameSize);
}

TEST_P(PageIn, ScatterIsNotReadAhead) {
  Start({.source = source});
  for (uint64_t i = 0; i < 100; ++i) Peek(memory, Page(i * 997 % kPages));
  const PagerStats stats = pager->stats();
  EXPECT_EQ(stats.loaded, 100);
  EXPECT_EQ(std::reduce(stats.fault_latency.begin(), stats.fault_latency.end()), 100);
}

TEST_P(PageIn, ASlowPageDelaysNobodyElseAndIsReadOnce) {
  source->on_read = gate.Holding(7, 7);
  Start({.source = source});
  const auto wait = [&] { EXPECT_EQ(Peek(memory, Page(7)), Pattern(7)); };
  {
    const std::array waiters = {std::jthread(wait), std::jthread(wait), std::jthread(wait)};
    EXPECT_TRUE(Eventually([&] { return pager->stats().merged_faults >= 2; }));
    EXPECT_EQ(Peek(memory, Page(100)), Pattern(100));
    gate.Open();
  }
  EXPECT_EQ(source->ReadsOf(7), 1);
}

TEST_P(PageIn, ADemandOvertakesReadAhead) {
  source->on_read = gate.Holding(200, 3000);
  Start({.source = source});
  const std::jthread runner([&] {
    for (uint64_t page = 0; page < 300; ++page) Peek(memory, Page(page));
  });
  EXPECT_TRUE(Eventually([&] { return gate.held >= 2; }));
  EXPECT_EQ(Peek(memory, Page(4000)), Pattern(4000));
  gate.Open();
}

TEST_P(PageIn, AFileIsASource) {
  const ScratchDirectory files;
  std::vector<uint64_t> words(kPages * kFrameSize / 8);
  std::iota(words.begin(), words.end(), 0);
  const std::string path =
      files.Write("ram", {reinterpret_cast<char*>(words.data()), kPages * kFrameSize});
  EXPECT_THAT(OpenFileSource(path, 1_GiB), FailsAs(Code::kInvalidArgument, "truncated"));
  Start({.source = Must(OpenFileSource(path, kPages * kFrameSize))});
  std::vector<uint64_t> read(words.size());
  ASSERT_OK(memory.Read(Page(0), std::as_writable_bytes(std::span(read))));
  EXPECT_TRUE(read == words);
}

TEST_P(PageIn, RefusesBadOptions) {
  const Cap cap;
  EXPECT_THAT(Pager::Create(memory, {.size = 100}), FailsWith("whole 4 KiB pages"));
  EXPECT_THAT(Pager::Create(memory, {.size = 5_TiB}), FailsWith("up to 4 TiB"));
  EXPECT_THAT(Pager::Create(memory, {.size = 4_MiB, .limit = 2_MiB}),
              FailsAs(Code::kFailedPrecondition, "swap"));
  Start({.swap = swap});
  EXPECT_THAT(pager->SetLimit(4_KiB), FailsWith("at least 1 MiB"));
  EXPECT_THAT(pager->Discard({HostPages(0, 1).start, 100}),
              FailsAs(Code::kInvalidArgument, "whole pages"));
  EXPECT_THAT(pager->Discard({HostPages(1, 1).start, ~uint64_t{4095}}),
              FailsAs(Code::kInvalidArgument, "whole pages"));
}

}  // namespace
}  // namespace kvmcore
