#include "paging/requester.h"

#include <algorithm>
#include <atomic>

#include "base/status.h"
#include "memory/internals.h"

namespace kvmcore {
namespace {

class Requester final : public PageRequester {
 public:
  Requester(PagerLoop& loop, RequesterOptions options)
      : loop_(loop), options_(std::move(options)) {}
  ~Requester() override { CancelAll(); }

  absl::StatusOr<std::optional<PageToken>> Request(GuestRange range) override {
    RETURN_IF_ERROR(MemoryInternals::latch(loop_.state().memory).Check());
    ASSIGN_OR_RETURN(RequestQueue::Request request, FindMissing(range));
    if (request.runs.empty()) return std::nullopt;
    if (outstanding_.fetch_add(1) >= options_.max_outstanding) {
      --outstanding_;
      return ResourceExhausted("{} page requests are outstanding already",
                               options_.max_outstanding);
    }

    const PageToken token{++last_token_};
    request.done = [this, token](PageOutcome outcome) {
      --outstanding_;
      if (options_.on_done) options_.on_done(token, outcome);
    };
    loop_.requests().Submit(std::move(request));
    loop_.Post([] {});  // Wakes the loop.
    return token;
  }

  void CancelAll() override {
    loop_.Call([this] { outstanding_ -= loop_.requests().Cancel(this); });
  }

 private:
  // Parts of `range` in memory that is not this pager's are always present.
  absl::StatusOr<RequestQueue::Request> FindMissing(GuestRange range) const {
    const PagerState& state = loop_.state();
    const MemoryView view = state.memory.View();
    RequestQueue::Request request = {.owner = this, .generation = view.generation()};
    const HostRange paged = state.region.host().range();
    for (uint64_t done = 0; done < range.size;) {
      const std::span<const std::byte> bytes = view.Translate(range.start + done);
      if (bytes.empty())
        return OutOfRange("cannot ask for {}: no guest memory at {}", range, range.start + done);
      const HostRange piece = {AddressOf(bytes.data()),
                               std::min<uint64_t>(bytes.size(), range.size - done)};
      done += piece.size;
      if (!paged.Contains(piece.start)) continue;
      const PageRun run = state.region.RunOf(piece);
      const PageRun present = state.pages.Prefix(run, [](PageInfo info) { return info.present(); });
      if (present.count != run.count)
        request.runs.push_back({present.end(), run.count - present.count});
    }
    std::ranges::reverse(request.runs);
    return request;
  }

  PagerLoop& loop_;
  const RequesterOptions options_;
  std::atomic<uint64_t> outstanding_ = 0;
  std::atomic<uint64_t> last_token_ = 0;
};

}  // namespace

std::unique_ptr<PageRequester> MakeRequester(PagerLoop& loop, RequesterOptions options) {
  return std::make_unique<Requester>(loop, std::move(options));
}

}  // namespace kvmcore
