// Brings pages into the guest's mapping: for faults first, and with what capacity is left, ahead of
// them. Never waits. For the pager's thread.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "paging/evictor.h"
#include "paging/pager_state.h"
#include "paging/read_ahead.h"
#include "paging/read_buffers.h"
#include "paging/thrash_watch.h"

namespace kvmcore {

enum class Urgency : uint8_t { kDemand, kAhead };

class Fetcher {
 public:
  static constexpr size_t kHugeBuffers = 4;

  // `huge_buffers` has room for `kHugeBuffers` huge pages.
  Fetcher(PagerState& state, Evictor& evictor, HostMemory huge_buffers);

  // Notes that someone waits for `page`. `ServeFaults` then brings it.
  void OnFault(uint64_t page);

  // Starts on the first pages of `run`, and returns how many of them are now present or on their
  // way. Zero means that the first must wait, for room or for other I/O to end.
  uint64_t Bring(PageRun run, Urgency urgency);

  // Installs from `bytes` those pages of `run` that are still in the source. False if there is no
  // room for them.
  bool Offer(PageRun run, const std::byte* bytes);

  // The most pages that anyone should have on their way for one purpose.
  uint64_t max_window() const;
  void LimitWindow(uint64_t bytes) { window_limit_ = bytes; }
  uint64_t stalled_microseconds() const { return clock_.stalled_microseconds(); }

  // Each does what it can now, and says whether that was anything.
  bool ServeFaults();
  bool ReadAheadOnce();

 private:
  using Buffer = std::shared_ptr<std::byte>;

  uint64_t BringAbsent(PageRun run, Urgency urgency);
  // Null for zeros.
  PageSource* SourceAt(Home home) const;
  // How many of `wanted` pages may be started on now.
  uint64_t PagesWithRoom(uint64_t wanted, Urgency urgency);
  size_t& reads_in_flight(Urgency urgency) {
    return urgency == Urgency::kDemand ? demand_reads_ : ahead_reads_;
  }
  Buffer TakeHugeBuffer();
  // In these two, `huge` is a buffer that can be moved into place as one huge page, or null.
  void FillWithZeros(PageRun run, const Buffer& huge);
  void Load(PageRun run, PageSource& source, Urgency urgency, const Buffer& huge);
  // Books `run` as on its way. Only a demand's first page is known to be wanted.
  void NoteAsked(PageRun run, Urgency urgency);
  void NoteUsed(PageRun run);
  // Books `run` as present, or fails the pager if it could not be `installed`.
  void Arrive(PageRun run, PageState state, uint8_t age, const absl::Status& installed);

  PagerState& state_;
  Evictor& evictor_;
  ReadAhead read_ahead_;
  const HostMemory huge_buffers_;
  std::vector<std::byte*> free_huge_buffers_;
  ReadBuffers read_buffers_;
  FaultClock clock_;
  ThrashWatch thrash_watch_;
  std::map<uint64_t, FaultClock::Time> faults_;  // The pages that someone is waiting for.
  std::deque<PageRun> unserved_;                 // Those not yet on their way.
  uint64_t window_limit_ = UINT64_MAX;
  size_t demand_reads_ = 0;
  size_t ahead_reads_ = 0;
};

}  // namespace kvmcore
