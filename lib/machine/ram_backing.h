// What lies behind a machine's RAM: zeros, or a snapshot's memory; mapped, or under a pager.
#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "kvmcore/machine/snapshot.h"
#include "paging/fault_handler.h"
#include "snapshot/working_set.h"

namespace kvmcore {

// What a machine is restored from. `image` is null for a fault handler.
struct RamOrigin {
  std::shared_ptr<snapshot::MemoryImage> image;
  RestoreOptions options;
};

class RamBacking {
 public:
  using OnFailure = std::function<void(const absl::Status&)>;

  // `origin` is null for zeros. `on_failure` is the pager's.
  static absl::StatusOr<std::unique_ptr<RamBacking>> Create(GuestMemory& memory, uint64_t size,
                                                            const MachineConfig& config,
                                                            const RamOrigin* origin,
                                                            const OnFailure& on_failure);
  ~RamBacking() { closing_.request_stop(); }

  const HostMemory& host() const { return host_; }
  Pager* pager() const { return pager_.get(); }
  // Of the memory as it is, which for want of huge pages may not be as it was asked for.
  bool has_reserved_pages() const { return has_reserved_pages_; }
  void OnGuestStart();
  // `has_ended` says whether nobody can be waiting for a page any more.
  void OnStop(std::function<bool()> has_ended);
  // Fails if the file that it maps has been truncated.
  absl::Status CheckFile() const;

  // The parts of `extents` that may differ from what they held at first.
  absl::StatusOr<std::vector<Extent>> Touched(std::span<const Extent> extents,
                                              const Fd& pagemap) const;

  // A `WindowReader`, for while nobody writes. It loads nothing that the guest has not touched.
  // `pagemap` is this process's, or empty.
  absl::Status Read(Window& window, const Fd& pagemap) const;

 private:
  absl::Status StartPager(GuestMemory& memory, uint64_t size, const MachineConfig& config,
                          const OnFailure& on_failure);
  void TryReservedPages(uint64_t size, const MachineConfig& config);
  absl::Status HandOver(GuestMemory& memory, uint64_t size, const std::filesystem::path& socket,
                        const OnFailure& on_failure);
  absl::Status LoadAll(const snapshot::MemoryImage& image, const Progress& progress) const;
  FrameMask UntouchedFrames(const Window& window, const Fd& pagemap) const;

  std::shared_ptr<snapshot::MemoryImage>
      image_;  // What untouched memory holds, unless it is zeros.
  std::shared_ptr<snapshot::Recorder> recorder_;
  std::unique_ptr<PagerAccess> pager_;
  std::unique_ptr<FaultHandlerLink> handler_;
  HostMemory host_;
  bool has_reserved_pages_ = false;
  std::stop_source closing_;
  std::jthread replay_;
};

}  // namespace kvmcore
