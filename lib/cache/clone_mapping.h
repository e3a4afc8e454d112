// One clone's memory: a private mapping of the cache's entries, with anonymous memory between them.
// It holds the rules for what may be put where. Thread-safe.
//
// A window is either guarded or open. In a guarded one, every touch of a page that is not mapped
// waits for us, even if the entry's file has a page there. An open one is left to the kernel.
//
// Invariants:
// (1) A window is opened only if its entry has all of it, and its own pages are in place: those of
//     its patch, and zeros for those that were discarded.
// (2) An entry's page is mapped into a guarded window only if the entry's record has its chunk, and
//     the window's own pages are in place.
// So no hole of an entry is ever seen, whatever a dying process has put in it.
#pragma once

#include "base/mutex.h"
#include "cache/cached_image.h"
#include "kvmcore/memory/host_memory.h"
#include "paging/userfaultfd.h"

namespace kvmcore::cache {

class CloneMapping {
 public:
  // `image` outlives this. While it is `watched`, a page is mapped only when it is touched itself.
  static absl::StatusOr<std::unique_ptr<CloneMapping>> Create(const CachedImage& image,
                                                              PageSize zeros, bool watched);

  const HostMemory& host() const { return host_; }
  const Userfaultfd& faults() const { return faults_; }
  HostRange RangeOf(Extent extent) const {
    return {host_.range().start + extent.offset, extent.size};
  }

  bool IsOpen(const PlannedWindow& window) const;
  // Whether `Supply` would have nothing to read.
  bool IsAtHand(const PlannedWindow& window, uint64_t offset) const;
  // Makes the chunk at `offset` accessible, or its whole window if it can. It may wait for the
  // snapshot's files. A discard can come in between, and the next touch then faults again.
  // The clone gets its own copies of the frames of `to_write`, as a write to them would give it.
  absl::Status Supply(const PlannedWindow& window, uint64_t offset, uint32_t to_write = 0);
  absl::Status OpenIfWhole(const PlannedWindow& window);
  void StopWatching();

  // Turns whole pages into zeros.
  absl::Status Discard(Extent extent);
  FrameMask Discarded(uint64_t window_offset) const;

  // Lets every fault through, onto whatever is there.
  void Abandon();
  // The pages that it has copied or mapped.
  uint64_t supplied_pages() const { return supplied_pages_; }

 private:
  struct State {
    bool is_open = false;
    bool has_own_pages = false;
    FrameMask discarded;
  };

  CloneMapping(const CachedImage& image, HostMemory host, Userfaultfd faults, bool watched)
      : image_(image),
        host_(std::move(host)),
        faults_(std::move(faults)),
        states_(image.windows().size()),
        watched_(watched) {}

  Extent ExtentOf(std::span<const PlannedWindow> run) const;
  size_t IndexOf(const PlannedWindow& window) const { return &window - image_.windows().data(); }

  absl::Status MapEntries();
  absl::Status GuardWhatIsNotReady();
  // These take windows that adjoin, and have the same entry.
  absl::Status Guard(std::span<const PlannedWindow> run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Open(std::span<const PlannedWindow> run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Status PlaceOwnPages(const PlannedWindow& window);
  absl::Status CopyIn(const PlannedWindow& window, uint64_t offset, uint32_t frames);
  absl::Status MapIn(const PlannedWindow& window, uint64_t offset, uint32_t frames);
  void CopyByWriting(const PlannedWindow& window, uint64_t offset, uint32_t frames) const;

  const CachedImage& image_;
  const HostMemory host_;
  const Userfaultfd faults_;
  std::atomic<uint64_t> supplied_pages_ = 0;

  mutable Mutex mutex_;
  std::vector<State> states_ ABSL_GUARDED_BY(mutex_);  // One for each of the image's windows.
  bool watched_ ABSL_GUARDED_BY(mutex_);
  bool abandoned_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace kvmcore::cache
