// Reads the memory of a guest that stands still on the source, over one connection after another.
// Thread-safe.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "base/mutex.h"
#include "migration/channel.h"

namespace kvmcore::migration {

// An answer from the source.
struct FetchedPages {
  // Puts its frames of `wanted` in their places in `pages`, which begin at `offset` in the memory.
  void CopyTo(const FrameMask& wanted, uint64_t offset, std::span<std::byte> pages) const;

  PagesHeader header;
  std::vector<std::byte> data;
};

class RemoteMemory {
 public:
  // Waits for the answer, through any outage, until `Fail`.
  absl::StatusOr<FetchedPages> Fetch(const FrameSet& asked);

  // Asks again for all that has not been answered.
  void Use(const std::shared_ptr<Channel>& channel);
  // An answer that nobody waits for is dropped.
  void Deliver(FetchedPages answer);
  // Ends every fetch, now and later.
  void Fail(const absl::Status& why);

 private:
  struct Wait {
    FrameSet asked;
    std::optional<FetchedPages> answer = {};
    Condition ended = {};
  };

  Mutex mutex_;
  std::shared_ptr<Channel> channel_ ABSL_GUARDED_BY(mutex_);
  std::list<Wait*> waits_ ABSL_GUARDED_BY(mutex_);
  absl::Status error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::migration
