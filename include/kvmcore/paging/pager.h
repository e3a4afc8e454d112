// Memory whose pages arrive when they are first touched, and leave to keep it under a limit.
// Knows nothing of KVM. Thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <absl/status/statusor.h>

#include "kvmcore/base/units.h"
#include "kvmcore/memory/guest_memory.h"
#include "kvmcore/paging/page_requester.h"
#include "kvmcore/paging/page_source.h"
#include "kvmcore/paging/stats.h"

namespace kvmcore {

inline constexpr uint64_t kMinPagerLimit = 1_MiB;  // A machine's is higher.

// For `Pager::Create`.
struct PagerOptions {
  uint64_t size = 0;                        // Whole pages, up to `kMaxMemory`.
  std::shared_ptr<PageSource> source = {};  // What the memory holds at first; by default, zeros.
  std::optional<uint64_t> limit = {};       // On resident bytes. Needs `swap`.
  std::shared_ptr<PageStore> swap = {};     // Where evicted pages go.

  // Called once, on the pager's thread, if a source or the swap fails. It must stop and kick the
  // vCPUs, without waiting for them: when it returns, waiting faults are released onto zeros. By
  // then every checked access to the `GuestMemory` already fails with the same error.
  std::function<void(const absl::Status&)> on_failure = {};

  // Compares a page with the source before its first eviction, and drops it if they are the same.
  bool drop_clean_pages = false;
  // Called once, on the pager's thread, when someone has waited for a third of the last five
  // seconds while pages were both loaded and evicted.
  std::function<void()> on_thrashing = {};
};

class Pager {
 public:
  // `memory` must outlive the pager.
  static absl::StatusOr<std::unique_ptr<Pager>> Create(GuestMemory& memory,
                                                       const PagerOptions& options);

  // Stop the vCPUs first. Waits for calls to the sources to end. The contents are gone, so checked
  // accesses to the `GuestMemory` fail from now on.
  virtual ~Pager() = default;

  // The paged memory. Make slots of it, and do not madvise it.
  virtual const HostMemory& host() const = 0;

  // Returns at once, and eviction follows. Pinned pages alone can keep residency above the limit.
  virtual absl::Status SetLimit(uint64_t bytes) = 0;

  // Turns whole pages of `host()` into zeros, and frees their memory and swap. Pinned pages are
  // passed over.
  virtual absl::Status Discard(HostRange range) = 0;

  // For a thread that must not wait in a fault.
  virtual std::unique_ptr<PageRequester> NewRequester(RequesterOptions options) = 0;
  // Answers every outstanding token with kWoken.
  virtual void WakeAll() = 0;

  virtual PagerStats stats() const = 0;
};

}  // namespace kvmcore
