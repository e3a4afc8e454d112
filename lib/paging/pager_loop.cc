#include "paging/pager_loop.h"

#include <poll.h>
#include <sched.h>

#include "base/status.h"
#include "base/thread.h"
#include "memory/internals.h"

namespace kvmcore {

absl::StatusOr<std::unique_ptr<PagerLoop>> PagerLoop::Start(GuestMemory& memory,
                                                            const PagerOptions& options,
                                                            HostFeatures features) {
  ASSIGN_OR_RETURN(PagedRegion region, PagedRegion::Create(options.size, features.move));
  const uint64_t a_byte_for_each_page = AlignUp(options.size / HostPageSize(), HostPageSize());
  ASSIGN_OR_RETURN(HostMemory page_infos,
                   HostMemory::Anonymous(a_byte_for_each_page, PageSize::kBase));
  ASSIGN_OR_RETURN(HostMemory huge_buffers,
                   MapEmpty(Fetcher::kHugeBuffers * HugePageSize(), PageSize::kTransparentHuge));
  std::unique_ptr<PagerLoop> loop(new PagerLoop(memory, options, std::move(region),
                                                std::move(page_infos), std::move(huge_buffers),
                                                features.io_uring));
  RETURN_IF_ERROR(loop->mailbox_.status());
  MemoryInternals::pins(memory).AttachPager();
  ASSIGN_OR_RETURN(loop->thread_, StartThread("pager", [self = loop.get()] { self->Run(); }));
  return loop;
}

PagerLoop::PagerLoop(GuestMemory& memory, const PagerOptions& options, PagedRegion region,
                     HostMemory page_infos, HostMemory huge_buffers, bool allow_io_uring)
    : state_{.memory = memory,
             .options = options,
             .region = std::move(region),
             .pages = PageTable(options.size / HostPageSize(), std::move(page_infos)),
             .io = SourceIo(mailbox_, allow_io_uring)},
      fetcher_(state_, evictor_, std::move(huge_buffers)) {}

PagerLoop::~PagerLoop() {
  if (thread_.joinable()) Post([this] { closing_ = true; });
}

void PagerLoop::Run() {
  while (true) {
    const bool progress = Work();
    if (gave_up_ && closing_ && state_.io.idle()) return;
    const bool has_news = TakeEvents();
    if (has_news || progress) continue;
    if (!lingering_.Await([this] { return TakeEvents() || state_.io.Advance(); })) Sleep();
  }
}

bool PagerLoop::TakeEvents() {
  const PagedRegion& region = state_.region;
  const auto on_fault = [&](HostAddress address) {
    if (region.host().range().Contains(address)) fetcher_.OnFault(region.PageOf(address));
  };
  const bool had_faults = !gave_up_ && region.userfaultfd().ReadFaults(on_fault);
  if (!mailbox_.has_mail()) return had_faults;
  mailbox_.Drain();
  return true;
}

void PagerLoop::Sleep() {
  const auto readable = [](int fd) { return pollfd{.fd = fd, .events = POLLIN, .revents = 0}; };
  const int faults = gave_up_ ? -1 : state_.region.userfaultfd().fd();
  std::array ready = {readable(mailbox_.fd()), readable(faults), readable(state_.io.fd())};
  // Nothing tells us when a pin is released, so an evictor that waits for one has to look.
  const int timeout_ms = evictor_.must_look_again() && !gave_up_ ? 50 : -1;

  lingering_.Sleep([&] { poll(ready.data(), ready.size(), timeout_ms); });
  const bool has_mail = ready[0].revents != 0;
  if (has_mail) mailbox_.Drain();
  TakeEvents();
}

// One bounded turn, most urgent first. Returns whether another may find more to do.
bool PagerLoop::Work() {
  bool progress = fetcher_.ServeFaults();
  progress |= state_.io.Advance();
  progress |= discarder_.Advance();
  if (state_.error.ok()) {
    progress |= requests_.Advance();
    progress |= fetcher_.ReadAheadOnce();
    progress |= evictor_.Advance();
  }
  progress |= state_.io.Advance();

  if (!gave_up_ && (closing_ || !state_.error.ok())) {
    GiveUp();
    progress = true;
  }
  if (gave_up_) requests_.FinishAll(PageOutcome::kFailed);
  return progress;
}

// The order keeps anyone from taking zeros for data: host accesses will see the error, and vCPUs
// their kick, before a released fault lets them use what they read.
void PagerLoop::GiveUp() {
  gave_up_ = true;
  const bool failed = !state_.error.ok();
  state_.error = failed ? WithContext("guest memory is lost", state_.error)
                        : FailedPrecondition("guest memory is gone with its pager");
  MemoryInternals::latch(state_.memory).Set(state_.error);
  if (failed && state_.options.on_failure) state_.options.on_failure(state_.error);
  state_.region.userfaultfd().Unregister(state_.region.host().range()).IgnoreError();
}

}  // namespace kvmcore
