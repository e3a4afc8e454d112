#include "paging/pager_loop.h"

#include <poll.h>
#include <sched.h>

#include "base/status.h"
#include "base/thread.h"
#include "memory/internals.h"

namespace kvmcore {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::microseconds kLingerTime(50);

}  // namespace

absl::StatusOr<std::unique_ptr<PagerLoop>> PagerLoop::Start(GuestMemory& memory,
                                                            const PagerOptions& options,
                                                            HostFeatures features) {
  ASSIGN_OR_RETURN(PagedRegion region, PagedRegion::Create(options.size, features.move));
  ASSIGN_OR_RETURN(HostMemory page_infos,
                   HostMemory::Anonymous(AlignUp(options.size / HostPageSize(), HostPageSize()),
                                         PageSize::kBase));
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
    if (!TakeEvents() && !progress && !Linger()) Sleep();
  }
}

bool PagerLoop::TakeEvents() {
  const bool faults =
      !gave_up_ && state_.region.userfaultfd().ReadFaults([this](HostAddress address) {
        if (state_.region.host().range().Contains(address)) {
          fetcher_.OnFault(state_.region.RunOf({address, 1}).first);
        }
      });
  if (!mailbox_.has_mail()) return faults;
  mailbox_.Drain();
  return true;
}

// Being woken costs more than serving a fault. So while they come thick and fast, wait for the next
// one awake, as KVM's halt polling does, but let anyone else who wants this CPU go first.
bool PagerLoop::Linger() {
  const Clock::time_point start = Clock::now();
  if (!events_are_dense_ || start < no_lingering_until_) return false;
  for (Clock::time_point now = start; now - start < kLingerTime;) {
    sched_yield();
    now = Clock::now();
    // A busy neighbour keeps the CPU for a whole time slice, where a sleeper would have preempted
    // it.
    if (now - start > 20 * kLingerTime) no_lingering_until_ = now + 20 * (now - start);
    if (TakeEvents() || state_.io.Advance()) return true;
  }
  return false;
}

void PagerLoop::Sleep() {
  std::array<pollfd, 3> ready = {{{gave_up_ ? -1 : state_.region.userfaultfd().fd(), POLLIN, 0},
                                  {mailbox_.fd(), POLLIN, 0},
                                  {state_.io.fd(), POLLIN, 0}}};
  const Clock::time_point start = Clock::now();
  // Nothing tells us when a pin is released.
  poll(ready.data(), ready.size(), evictor_.must_look_again() && !gave_up_ ? 50 : -1);
  events_are_dense_ = Clock::now() - start < kLingerTime;
  if (ready[1].revents != 0) mailbox_.Drain();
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

// The order keeps anyone from taking zeros for data: host accesses will see the latch, and vCPUs
// their kick, before a released fault lets them use what they read.
void PagerLoop::GiveUp() {
  gave_up_ = true;
  const bool failed = !state_.error.ok();
  state_.error = failed ? WithContext("guest memory is lost", state_.error)
                        : FailedPrecondition("guest memory is gone with its pager");
  MemoryInternals::latch(state_.memory).Set(state_.error);
  if (failed && state_.options.on_failure) state_.options.on_failure(state_.error);
  state_.region.userfaultfd().Unregister(state_.region.host().range());
}

}  // namespace kvmcore
