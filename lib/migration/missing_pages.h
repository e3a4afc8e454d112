// The pages that a guest has left on its source, from which the target's pager loads them: when the
// guest needs them, and otherwise one after another. Thread-safe.
//
// Invariants:
// (1) Once the stale pages are unloaded, the pager asks for a page at most once, since it keeps
// what
//     it evicts in swap. Before that, what it has read ahead may yet be unloaded.
// (2) A page stays missing until the pager has its bytes for good, or it is known to be as it was
// at first. (3) The background copy has the pager load only what has come already. So a fault never
// waits for
//     that copy's request, but makes one of its own.
#pragma once

#include <functional>
#include <map>

#include "migration/remote_memory.h"

namespace kvmcore::migration {

class MissingPages {
 public:
  struct Pager {
    // Returns once each of these pages has been in the guest's memory.
    std::function<absl::Status(std::span<const Extent>)> load;
    // Whether the memory had only zeros in that window before anything came.
    std::function<bool(uint64_t)> began_blank;
  };

  RemoteMemory& remote() { return remote_; }

  void Add(const FrameSet& set);
  void NoteUnloaded();
  uint64_t bytes() const;

  // For the pager's source. It replaces those of `pages` that are missing, and leaves the others.
  absl::Status Supply(uint64_t offset, std::span<std::byte> pages);
  // The background copy. Once it has succeeded, the source is no longer needed.
  absl::Status LoadAll(const Pager& pager);

 private:
  absl::Status SupplyWithinAWindow(uint64_t offset, std::span<std::byte> pages);
  // Returns those of the frames that are missing and have not come already.
  FrameMask SupplyFromArrived(uint64_t offset, std::span<std::byte> pages)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status LoadPieces(const Pager& pager);
  // It waits while a fault does. The set is empty once there are no more.
  FrameSet NextPiece();
  absl::Status LoadPiece(const FrameSet& piece, const Pager& pager);
  void Remove(const FrameSet& set) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  RemoteMemory remote_;
  mutable Mutex mutex_;
  Condition no_faults_;
  std::map<uint64_t, FrameMask> missing_ ABSL_GUARDED_BY(mutex_);  // By window.
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_unloaded_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t next_offset_ ABSL_GUARDED_BY(mutex_) = 0;                // Of the background copy.
  std::list<const FetchedPages*> arrived_ ABSL_GUARDED_BY(mutex_);  // And are being loaded.
  size_t faults_ ABSL_GUARDED_BY(mutex_) = 0;                       // That wait for the source.
};

}  // namespace kvmcore::migration
