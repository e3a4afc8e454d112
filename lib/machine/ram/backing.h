// What supplies the pages of a machine's RAM. There is a class for each way of doing so, in a file
// of its own, and `ChooseBacking` picks one. Thread-safe.
#pragma once

#include <functional>
#include <memory>

#include "cache/cached_image.h"
#include "devices/virtio/discard.h"
#include "kvmcore/machine/snapshot.h"
#include "machine/host_bindings.h"
#include "machine/ram/pagemap.h"
#include "migration/missing_pages.h"
#include "paging/pager_access.h"
#include "snapshot/memory_image.h"

namespace kvmcore {

// The one mapping that holds all of the RAM.
struct RamMapping {
  HostMemory host;
  bool has_reserved_pages = false;
};

class RamBacking {
 public:
  virtual ~RamBacking() = default;

  const HostMemory& host() const { return mapping_.host; }
  // For want of such pages, this may be false for a guest that asked for them.
  bool has_reserved_pages() const { return mapping_.has_reserved_pages; }
  virtual PagerAccess* pager() const { return nullptr; }

  virtual std::optional<PagerStats> pager_stats() const { return std::nullopt; }
  virtual virtio::ManagedMemory managed() { return virtio::ManagedMemory::Of(pager()); }
  // What the memory held at first, if comparing with that is cheaper than logging writes.
  virtual const Image* cheap_origin() const { return nullptr; }

  // These five may be wrong about a page that is being written. `Read` is as `Image::ReadWindow`,
  // and brings no page in that the guest has not touched, if it can help it.
  virtual absl::Status Read(Window& window) const = 0;
  virtual bool Lend(Window& /*window*/) const { return false; }  // As `Image::LendWindow`.
  // Those of the window's frames that may have been written since the machine was made.
  virtual FrameMask Touched(const Window& window) const { return pagemap_.Touched(window); }
  // Those that may differ from the image that the memory is mapped from.
  virtual FrameMask Unshared(const Window& window) const { return Touched(window); }
  // Outside these windows the memory is zeros, and has not been touched.
  virtual std::vector<Extent> OccupiedWindows() const = 0;

  // Whether `ShareWith` is of use to it.
  virtual bool can_share() const { return false; }
  // While nobody writes the memory, gives up its pages in `windows` for a private mapping of those
  // of a fork's file. What the memory holds stays the same.
  virtual absl::Status ShareWith(const InputFile& /*file*/, Extent /*windows*/) {
    return absl::OkStatus();
  }

  virtual void SetGuestRunning(bool /*running*/) {}
  // The machine has been told to stop. `has_ended` says whether nobody waits for a page any more.
  virtual void OnStop(const std::function<bool()>& /*has_ended*/) {}
  // Fails if the pages can no longer be had, which would explain why a run has ended.
  virtual absl::Status CheckSource() const { return absl::OkStatus(); }

 protected:
  explicit RamBacking(RamMapping mapping) : mapping_(std::move(mapping)), pagemap_(mapping_.host) {}

  const Pagemap& pagemap() const { return pagemap_; }

  // Copies the window's frames out of the mapping.
  absl::Status CopyOut(const Window& window) const;
  // Reads the `touched` frames from there, and the rest of the window's from `image`.
  absl::Status ReadOver(const Image& image, const FrameMask& touched, Window& window) const;

 private:
  const RamMapping mapping_;
  const Pagemap pagemap_;
};

// What every backing is made for.
struct RamRequest {
  GuestMemory& memory;
  uint64_t size;
  PageSize page_size;
  bool is_shared;  // With another process. Only a guest that boots can ask for it.
  const SwapBindings& swap;
  const std::optional<CacheOptions>& cache;
  std::function<void(const absl::Status&)> on_failure;  // The memory is lost.
  std::function<void(const absl::Status&)> on_warning;
};

// What a machine's memory is restored from.
struct RamOrigin {
  std::shared_ptr<snapshot::MemoryImage> image;  // Null if the options supply the memory.
  RestoreOptions options;
  std::shared_ptr<cache::CachedImage> cached = {};  // `ChooseBacking` adds it, if it can.
};

using BackingOr = absl::StatusOr<std::unique_ptr<RamBacking>>;

// For a guest that boots, and for one that is restored.
BackingOr ChooseBacking(const RamRequest& request);
BackingOr ChooseBacking(const RamRequest& request, RamOrigin origin);
// For one that arrives from another host, over `origin` or else zeros. With `missing`, some of its
// pages may come only after it has started.
BackingOr ChooseBackingToArrive(const RamRequest& request, RamOrigin origin,
                                std::shared_ptr<migration::MissingPages> missing);

// Anonymous memory, which the kernel supplies: zeros, or else all of `image`, loaded now.
std::unique_ptr<RamBacking> MakeAnonymousRam(const RamMapping& mapping);
BackingOr LoadAnonymousRam(const RamMapping& mapping, const Image& image, const Progress& progress);
// A private mapping of an image that is one raw file.
BackingOr MapRam(const std::shared_ptr<snapshot::MemoryImage>& image);
// A private mapping of the page cache's copy of an image.
BackingOr MakeCachedRam(const RamRequest& request, const RamOrigin& origin);
// Memory that our pager fills on demand, and evicts to keep a limit. `origin` is null for zeros.
BackingOr MakePagedRam(const RamRequest& request, const RamOrigin* origin,
                       std::shared_ptr<migration::MissingPages> missing = nullptr);
// Memory that another process fills on demand.
BackingOr HandRamOver(const RamRequest& request, const RamMapping& mapping,
                      const std::filesystem::path& socket);

}  // namespace kvmcore
