// Serves the faults of a `CloneMapping`, and works ahead of them. Thread-safe.
//
// One thread takes the faults, and hands those that need a read to others. Meanwhile the spare CPUs
// fetch the working set, and then the rest of each window that has been needed. Those windows then
// cost no clone a fault of ours again.
#pragma once

#include <set>

#include "base/event.h"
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

 private:
  static constexpr size_t kMaxDemandThreads = 64;

  explicit ClonePager(Parts parts) : parts_(std::move(parts)) {}

  void TakeFaults();
  void OnFault(uint64_t offset);
  void Serve(const PlannedWindow& window, uint64_t offset, FaultClock::Time began);

  void FetchWorkingSet();
  void Fetch(std::span<const snapshot::ListedRun> runs);
  void CompleteLater(const PlannedWindow& window);

  // Returns whether `status` is OK. If not, the memory is lost.
  bool Check(const absl::Status& status);

  const Parts parts_;
  const Event closing_;
  std::once_flag failed_;

  mutable Mutex mutex_;
  PagerStats stats_ ABSL_GUARDED_BY(mutex_);
  FaultClock clock_ ABSL_GUARDED_BY(mutex_);
  std::set<uint64_t> completing_ ABSL_GUARDED_BY(mutex_);  // The offsets of windows.

  // Each of these gives work to those above it, and so ends before them.
  snapshot::Prefetcher prefetcher_{parts_.image};
  WorkerPool demand_workers_{kMaxDemandThreads};
  std::jthread thread_;
};

}  // namespace kvmcore::cache
