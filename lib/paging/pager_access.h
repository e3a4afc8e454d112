// What snapshots and migration need from a pager, and embedders do not. Thread-safe.
#pragma once

#include "base/window.h"
#include "kvmcore/paging/pager.h"

namespace kvmcore {

class PagerAccess : public Pager {
 public:
  // Takes copies of the source's pages, for those that have yet to be loaded. `pages` holds the
  // extents one after another, and they are whole pages of the pager's. False once there is no
  // room.
  virtual bool Offer(std::span<const Extent> extents, std::span<const std::byte> pages) = 0;

  // These two take whole pages. The first returns once each has been present.
  virtual absl::Status Load(std::span<const Extent> extents) = 0;
  // Drops them, so that they are read from the source again. None may be pinned.
  virtual absl::Status Unload(std::span<const Extent> extents) = 0;
  // The most that one fault has read ahead. It is at least a page.
  virtual void LimitReadAhead(uint64_t bytes) = 0;

  // As a `LiveImage`'s `ReadWindow`, and loading nothing. The frames that
  // are still as in the source are moved to `in_source`, unread.
  virtual absl::Status Peek(Window& window, FrameMask& in_source) = 0;
  // Those of the window's frames that have ever been loaded or discarded.
  virtual FrameMask Touched(const Window& window) = 0;
  // All that is outside these windows is still as in the source.
  virtual std::vector<Extent> ReachedWindows() = 0;
};

// Lets tests take the paths of older or stricter hosts.
struct HostFeatures {
  bool move = true;
  bool io_uring = true;
};

absl::StatusOr<std::unique_ptr<PagerAccess>> CreatePager(GuestMemory& memory,
                                                         const PagerOptions& options,
                                                         HostFeatures features = {});

}  // namespace kvmcore
