// Serves the faults of a `CloneMapping`, and works ahead of them. Thread-safe.
//
// One thread takes the faults, and hands those that need a read to others. The working set is
// fetched first. After that, a fault has the rest of its window fetched too. And once faults have
// paused, each window that was needed is completed and made a huge page, for later clones.
#pragma once

#include <set>

#include "base/event.h"
#include "base/thread.h"
#include "cache/clone_mapping.h"
#include "kvmcore/memory/guest_memory.h"
#include "paging/fault_clock.h"
#include "snapshot/prefetcher.h"
#include "snapshot/working_set.h"

namespace kvmcore::cache {

class ClonePager {
 public:
  // All of these outlive it.
  struct Parts {
    GuestMemory& memory;
    const CachedImage& image;
    CloneMapping& mapping;
    snapshot::WorkingSet& working_set;
    std::function<void(const absl::Status&)> on_failure;  // As in `PagerOptions`.
  };

  static absl::StatusOr<std::unique_ptr<ClonePager>> Start(const Parts& parts);
  // As a `Pager`'s.
  ~ClonePager();

  PagerStats stats() const;
  // Returns whether `status` is OK. If not, the memory is lost.
  bool Check(const absl::Status& status);

 private:
  static constexpr size_t kMaxDemandThreads = 64;

  explicit ClonePager(Parts parts) : parts_(std::move(parts)) {}

  void TakeFaults();
  void OnFault(uint64_t offset);
  void Serve(const PlannedWindow& window, uint64_t offset, FaultClock::Time began);

  void FetchWorkingSet();
  // Says whether the cache has room for the window.
  bool Claim(const PlannedWindow& window) const;
  void Complete(const PlannedWindow& window);
  void ReadAround(const PlannedWindow& window);
  void PolishNeededWindows();

  const Parts parts_;
  const Event closing_;
  std::once_flag failed_;

  mutable Mutex mutex_;
  PagerStats stats_ ABSL_GUARDED_BY(mutex_);
  FaultClock clock_ ABSL_GUARDED_BY(mutex_);

  std::atomic<size_t> chunks_to_fetch_ = 0;  // Of the working set.
  // These two belong to the thread that takes faults.
  std::set<const PlannedWindow*> read_around_;
  std::set<const PlannedWindow*> to_polish_;

  // These use all that is above, and so end first.
  snapshot::Prefetcher working_set_fetcher_{parts_.image, UsableCpus()};
  // This one only guesses, and so leaves a CPU to the guest.
  snapshot::Prefetcher window_fetcher_{parts_.image, std::max<size_t>(UsableCpus() - 1, 1)};
  WorkerPool demand_workers_{kMaxDemandThreads};
  std::jthread thread_;
};

}  // namespace kvmcore::cache
