#include "cache/clone_pager.h"

#include <poll.h>

#include "base/bits.h"
#include "memory/internals.h"

namespace kvmcore::cache {

using snapshot::kChunkSize;
using snapshot::ListedRun;
using snapshot::NeededChunk;

absl::StatusOr<std::unique_ptr<ClonePager>> ClonePager::Start(const Parts& parts) {
  std::unique_ptr<ClonePager> pager(new ClonePager(parts));
  RETURN_IF_ERROR(pager->closing_.status());
  MemoryInternals::pins(parts.memory).AttachPager();
  pager->FetchWorkingSet();
  // The clone that filled these may have ended before it got to that.
  for (const PlannedWindow& window : parts.image.windows()) {
    if (parts.image.AwaitsHugePage(window)) pager->to_polish_.insert(&window);
  }
  ASSIGN_OR_RETURN(pager->thread_,
                   StartThread("pager", [self = pager.get()] { self->TakeFaults(); }));
  return pager;
}

ClonePager::~ClonePager() {
  const bool has_started = thread_.joinable();  // If not, the memory may yet get another pager.
  closing_.Signal();
  thread_ = {};
  working_set_fetcher_.Cancel();
  window_fetcher_.Cancel();
  const absl::Status gone = FailedPrecondition("guest memory is gone with its pager");
  if (has_started) MemoryInternals::latch(parts_.memory).Set(gone);
  std::call_once(failed_, [this] { parts_.mapping.Abandon(); });
}

// In a `Pager`'s order, and for its reason.
bool ClonePager::Check(const absl::Status& status) {
  if (status.ok()) return true;
  std::call_once(failed_, [&] {
    const absl::Status error = WithContext("guest memory is lost", status);
    MemoryInternals::latch(parts_.memory).Set(error);
    parts_.on_failure(error);
    parts_.mapping.Abandon();
  });
  return false;
}

void ClonePager::TakeFaults() {
  const Userfaultfd& faults = parts_.mapping.faults();
  const HostAddress base = parts_.mapping.host().range().start;
  std::array<pollfd, 2> ready = {{{closing_.fd(), POLLIN, 0}, {faults.fd(), POLLIN, 0}}};
  while (ready[0].revents == 0) {
    constexpr int kPauseMilliseconds = 250;
    const bool faults_have_paused =
        poll(ready.data(), ready.size(), to_polish_.empty() ? -1 : kPauseMilliseconds) == 0;
    if (faults_have_paused) PolishNeededWindows();
    faults.ReadFaults([&](HostAddress address) { OnFault(AlignDown(address - base, kChunkSize)); });
  }
}

void ClonePager::OnFault(uint64_t offset) {
  const PlannedWindow& window = *parts_.image.FindWindow(offset);  // Only those are guarded.
  FaultClock::Time began;
  {
    const MutexLock lock(mutex_);
    ++stats_.faults;
    began = clock_.Begin();
  }
  const auto serve = [=, this, &window] { Serve(window, offset, began); };
  const bool needs_a_read = !parts_.mapping.IsAtHand(window, offset);
  const bool is_handed_over = needs_a_read && demand_workers_.Run({.work = serve}).ok();
  if (!is_handed_over) serve();

  to_polish_.insert(&window);
  if (chunks_to_fetch_ == 0) ReadAround(window);
}

void ClonePager::Serve(const PlannedWindow& window, uint64_t offset, FaultClock::Time began) {
  const Extent chunk = {offset, std::min(kChunkSize, parts_.image.size() - offset)};
  if (!Check(parts_.mapping.Supply(window, offset))) return;
  parts_.mapping.faults().Wake(parts_.mapping.RangeOf(chunk));
  {
    const MutexLock lock(mutex_);
    clock_.End(began, stats_);
  }
  parts_.working_set.Note(chunk);
}

void ClonePager::FetchWorkingSet() {
  std::vector<ListedRun> runs = parts_.working_set.SureRuns();
  std::erase_if(runs, [this](const ListedRun& run) {
    const PlannedWindow* window = parts_.image.FindWindow(run.extent().offset);
    return window == nullptr || (parts_.mapping.IsOpen(*window) && !run.is_written);
  });
  const std::vector<NeededChunk> chunks = ChunksOf(runs);
  chunks_to_fetch_ = chunks.size();
  working_set_fetcher_.AddChunks(chunks, [this](std::span<const NeededChunk> some) {
    for (const NeededChunk& chunk : some) {
      const PlannedWindow& window = *parts_.image.FindWindow(chunk.offset);
      // Damage becomes a failure only if the guest needs that chunk.
      parts_.mapping.Supply(window, chunk.offset, chunk.written).IgnoreError();
    }
    chunks_to_fetch_ -= some.size();
  });
  for (const NeededChunk& chunk : chunks) {
    const PlannedWindow* window = parts_.image.FindWindow(chunk.offset);
    if (!parts_.image.HasWhole(*window)) to_polish_.insert(window);
  }
}

bool ClonePager::Claim(const PlannedWindow& window) const {
  Entry* entry = parts_.image.EntryOf(window);
  return entry != nullptr && entry->Claim(window.offset);
}

void ClonePager::Complete(const PlannedWindow& window) {
  if (parts_.image.FillWindow(window).ok()) Check(parts_.mapping.OpenIfWhole(window));
}

void ClonePager::ReadAround(const PlannedWindow& window) {
  const bool is_first_time = read_around_.insert(&window).second;
  if (!is_first_time || parts_.image.HasWhole(window) || !Claim(window)) return;
  window_fetcher_.Add(
      {.extents = {{window.offset, kWindowSize}}, .fetch = [this, &window] { Complete(window); }});
}

void ClonePager::PolishNeededWindows() {
  for (const PlannedWindow* window : std::exchange(to_polish_, {})) {
    if (!Claim(*window)) continue;
    const auto polish = [this, window] {
      Complete(*window);
      parts_.image.EntryOf(*window)->MakeHuge(window->offset);
    };
    window_fetcher_.Add({.extents = {{window->offset, kWindowSize}}, .fetch = polish});
  }
}

PagerStats ClonePager::stats() const {
  const MutexLock lock(mutex_);
  PagerStats stats = stats_;
  stats.loaded = parts_.mapping.supplied_pages();
  stats.stalled_microseconds = clock_.stalled_microseconds();
  return stats;
}

}  // namespace kvmcore::cache
