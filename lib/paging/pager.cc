// Checks callers' arguments and carries their calls to the pager's thread.
#include "kvmcore/paging/pager.h"

#include <future>

#include "base/status.h"
#include "memory/internals.h"
#include "paging/pager_loop.h"
#include "paging/requester.h"

namespace kvmcore {
namespace {

absl::Status CheckLimit(const PagerOptions& options, uint64_t limit) {
  if (!options.swap) return FailedPrecondition("a memory limit needs swap to evict pages to");
  if (limit >= kMinPagerLimit) return absl::OkStatus();
  return InvalidArgument("a memory limit is at least {}, not {} bytes", FormatSize(kMinPagerLimit),
                         limit);
}

// On the pager's thread, copies what is in memory and sorts the rest by where it is.
void PeekInMemory(const PagerState& state, Window& window, FrameMask& in_source,
                  FrameMask& in_swap) {
  const uint64_t page_size = HostPageSize();
  for (size_t frame = 0; frame < window.frames.size(); ++frame) {
    if (!window.frames[frame]) continue;
    const uint64_t offset = window.offset + frame * kFrameSize;
    const PageInfo info = state.pages.Get(offset / page_size);
    if (info.present() || info.state == PageState::kStaged || info.state == PageState::kWriting) {
      const std::byte* base =
          info.present() ? state.region.host().data() : state.region.Staged({}).data();
      CopyWhileInUse(window.buffer + frame * kFrameSize, base + offset, kFrameSize);
    } else {
      in_source[frame] = info.is_at_home_in_source();
      window.frames[frame] = in_swap[frame] = info.home == Home::kSwap;
    }
  }
}

std::vector<PageRun> PageRunsOf(std::span<const Extent> extents) {
  std::vector<PageRun> runs;
  for (const Extent& extent : extents) {
    const Extent pages = Widen(extent, HostPageSize());
    runs.push_back({.first = pages.offset / HostPageSize(), .count = pages.size / HostPageSize()});
  }
  return runs;
}

class ThreadedPager final : public PagerAccess {
 public:
  explicit ThreadedPager(std::unique_ptr<PagerLoop> loop) : loop_(std::move(loop)) {}

  const HostMemory& host() const override { return loop_->state().region.host(); }

  absl::Status SetLimit(uint64_t bytes) override {
    RETURN_IF_ERROR(CheckLimit(loop_->state().options, bytes));
    loop_->Call([&] { loop_->evictor().SetLimit(bytes); });
    return absl::OkStatus();
  }

  absl::Status Discard(HostRange range) override {
    const HostRange all = host().range();
    if (!all.Contains(range.start) || range.size > all.end() - range.start ||
        !IsAligned(range.start.value() | range.size, HostPageSize())) {
      return InvalidArgument("cannot discard {}: it is not whole pages of {}", range, all);
    }
    RETURN_IF_ERROR(Drop({loop_->state().region.RunOf(range)}, Home::kZeros));

    // To a dirty tracker, turning into zeros is a write.
    MemoryInternals::MarkDirty(loop_->state().memory, range);
    return absl::OkStatus();
  }

  std::unique_ptr<PageRequester> NewRequester(RequesterOptions options) override {
    return MakeRequester(*loop_, std::move(options));
  }

  void WakeAll() override {
    loop_->Call([this] { loop_->requests().FinishAll(PageOutcome::kWoken); });
  }

  PagerStats stats() const override {
    PagerStats stats;
    loop_->Call([&] {
      stats = loop_->state().stats;
      stats.resident_bytes = loop_->state().pages.held() * HostPageSize();
      stats.swapped_bytes = loop_->state().pages.only_in_swap() * HostPageSize();
      stats.stalled_microseconds = loop_->fetcher().stalled_microseconds();
    });
    return stats;
  }

  bool Offer(std::span<const Extent> extents, std::span<const std::byte> pages) override {
    bool taken = true;
    loop_->Call([&] {
      for (const Extent& extent : extents) {
        taken = loop_->fetcher().Offer(
            {extent.offset / HostPageSize(), extent.size / HostPageSize()}, pages.data());
        if (!taken) return;
        pages = pages.subspan(extent.size);
      }
    });
    return taken;
  }

  absl::Status Load(std::span<const Extent> extents) override {
    std::vector<PageRun> runs = PageRunsOf(extents);
    if (runs.empty()) return absl::OkStatus();
    std::ranges::reverse(runs);
    PageOutcome outcome = PageOutcome::kWoken;
    while (outcome == PageOutcome::kWoken) outcome = Request(runs);
    if (outcome != PageOutcome::kFailed) return absl::OkStatus();
    return MemoryInternals::latch(loop_->state().memory).Check();
  }

  absl::Status Unload(std::span<const Extent> extents) override {
    return extents.empty() ? absl::OkStatus() : Drop(PageRunsOf(extents), Home::kSource);
  }

  void LimitReadAhead(uint64_t bytes) override {
    loop_->Post([this, bytes] { loop_->fetcher().LimitWindow(bytes); });
  }

  // Meanwhile a page may be loaded and evicted again, but only to the same bytes in swap, unless it
  // is written.
  absl::Status Peek(Window& window, FrameMask& in_source) override {
    FrameMask in_swap;
    absl::Status status;
    loop_->Call([&] {
      status = loop_->state().error;
      if (status.ok()) PeekInMemory(loop_->state(), window, in_source, in_swap);
    });
    RETURN_IF_ERROR(status);
    return window.ForEachRun(in_swap, [this](uint64_t offset, std::span<std::byte> pages) {
      return loop_->state().options.swap->Read(offset, pages);
    });
  }

  FrameMask Touched(const Window& window) override {
    FrameMask touched;
    for (size_t frame = 0; frame < touched.size(); ++frame) {
      if (!window.frames[frame]) continue;
      const uint64_t page = (window.offset + frame * kFrameSize) / HostPageSize();
      const PageInfo info = loop_->state().pages.Get(page);
      touched[frame] = info.state != PageState::kAbsent || info.home != Home::kSource;
    }
    return touched;
  }

  std::vector<Extent> ReachedWindows() override {
    std::vector<Extent> reached;
    loop_->Call([&] {
      const PageTable& pages = loop_->state().pages;
      for (uint64_t page = 0; page < pages.size(); page += pages.block_size()) {
        const PageRun block = pages.RestOfBlock(page);
        if (pages.BlockWasReached(page)) reached.push_back({block.offset(), block.bytes()});
      }
    });
    return reached;
  }

 private:
  PageOutcome Request(const std::vector<PageRun>& last_first) {
    const auto ended = std::make_shared<std::promise<PageOutcome>>();
    std::future<PageOutcome> end = ended->get_future();
    const auto done = [ended](PageOutcome outcome) { ended->set_value(outcome); };
    loop_->Post([&, done] {
      loop_->requests().Submit({.owner = this, .generation = 0, .runs = last_first, .done = done});
    });
    return end.get();
  }

  absl::Status Drop(const std::vector<PageRun>& runs, Home home) {
    struct Progress {
      size_t runs_left;
      std::promise<absl::Status> ended = {};
    };
    const auto progress = std::make_shared<Progress>(Progress{.runs_left = runs.size()});
    std::future<absl::Status> end = progress->ended.get_future();
    const auto count_one = [this, progress] {
      if (--progress->runs_left == 0) progress->ended.set_value(loop_->state().error);
    };
    loop_->Post([&, home, count_one] {
      for (const PageRun& run : runs) loop_->discarder().Add(run, home, count_one);
    });
    return end.get();
  }

  const std::unique_ptr<PagerLoop> loop_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PagerAccess>> CreatePager(GuestMemory& memory,
                                                         const PagerOptions& options,
                                                         HostFeatures features) {
  if (options.size > kMaxMemory) {
    return InvalidArgument("a pager holds up to {}, not {} bytes", FormatSize(kMaxMemory),
                           options.size);
  }
  if (options.limit) RETURN_IF_ERROR(CheckLimit(options, *options.limit));
  ASSIGN_OR_RETURN(std::unique_ptr<PagerLoop> loop, PagerLoop::Start(memory, options, features));
  return std::make_unique<ThreadedPager>(std::move(loop));
}

absl::StatusOr<std::unique_ptr<Pager>> Pager::Create(GuestMemory& memory,
                                                     const PagerOptions& options) {
  return CreatePager(memory, options);
}

}  // namespace kvmcore
