#include "paging/pager_fixture.h"
#include "support/cap.h"

namespace kvmcore {
namespace {

using testing::Pair;

struct Requests : PagerFixture {
  Requests() {
    source->on_read = gate.Holding(0, 99);
    Start({.source = source, .limit = 2_MiB, .swap = swap});
    requester = pager->NewRequester({.on_done =
                                         [this](PageToken token, PageOutcome outcome) {
                                           const std::scoped_lock lock(mutex);
                                           answers.emplace_back(token, outcome);
                                         },
                                     .max_outstanding = 2});
  }
  PageToken Ask(uint64_t page, uint64_t size = 1) const {
    const std::optional<PageToken> token = Must(requester->Request({Page(page), size}));
    if (!token) throw std::runtime_error("there was nothing to wait for");
    return *token;
  }
  auto Await(size_t count) {
    EXPECT_TRUE(Eventually([&] {
      const std::scoped_lock lock(mutex);
      return answers.size() >= count;
    }));
    const std::scoped_lock lock(mutex);
    return answers;
  }

  std::mutex mutex;
  std::vector<std::pair<PageToken, PageOutcome>> answers;
  std::unique_ptr<PageRequester> requester;
};
INSTANTIATE_TEST_SUITE_P(Pager, Requests, testing::Values(true));

TEST_P(Requests, AreAnsweredAsTheirPagesArrive) {
  const PageToken slow = Ask(0);
  const PageToken fast = Ask(200, 3 * kFrameSize);
  Await(1);
  gate.Open();
  EXPECT_THAT(Await(2),
              ElementsAre(Pair(fast, PageOutcome::kReady), Pair(slow, PageOutcome::kReady)));
  EXPECT_EQ(Peek(memory, Page(202)), Pattern(202));
  EXPECT_EQ(pager->stats().faults, 0);
  EXPECT_EQ(Must(requester->Request({Page(200), 2 * kFrameSize})), std::nullopt);
}

TEST_P(Requests, OneLargerThanTheLimitEnds) {
  const PageToken token = Ask(100, 8_MiB);
  EXPECT_THAT(Await(1), ElementsAre(Pair(token, PageOutcome::kReady)));
}

TEST_P(Requests, AreCheckedAndBounded) {
  const Cap cap;
  Must(memory.Create(Page(kPages), Pages(1)));
  EXPECT_EQ(Must(requester->Request({Page(kPages), 1})), std::nullopt);
  EXPECT_THAT(requester->Request({Page(kPages), 8_KiB}), FailsAs(Code::kOutOfRange));
  Ask(0);
  Ask(1);
  EXPECT_THAT(requester->Request({Page(2), 1}),
              FailsAs(Code::kResourceExhausted, "2 page requests"));
  EXPECT_OK(pager->NewRequester({})->Request({Page(2), 1}));
}

TEST_P(Requests, NoticeASlotChange) {
  const PageToken token = Ask(0);
  ASSERT_OK(memory.Move(slot, Page(1)));
  gate.Open();
  EXPECT_THAT(Await(1), ElementsAre(Pair(token, PageOutcome::kSlotsChanged)));
}

TEST_P(Requests, CanBeCancelledOrWoken) {
  Ask(0);
  Ask(1);
  requester->CancelAll();
  const PageToken token = Ask(2);
  pager->WakeAll();
  gate.Open();
  Peek(memory, Page(1));
  Dawdle();
  EXPECT_THAT(Await(1), ElementsAre(Pair(token, PageOutcome::kWoken)));
}

TEST_P(Requests, HearOfAFailure) {
  source->on_read = [](uint64_t, uint64_t) { return absl::InternalError("bad sector"); };
  const PageToken token = Ask(0);
  EXPECT_THAT(Await(1), ElementsAre(Pair(token, PageOutcome::kFailed)));
  EXPECT_THAT(requester->Request({Page(0), 1}), FailsWith("bad sector"));
}

}  // namespace
}  // namespace kvmcore
