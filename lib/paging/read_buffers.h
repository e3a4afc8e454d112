// The buffers that pages are read into, on their way to the guest. For the pager's thread.
//
// They are not from the heap. glibc cannot fit an aligned block into the hole that another has
// left, so there a guest that kept paging would keep adding megabytes of such holes.
#pragma once

#include <memory>
#include <queue>
#include <vector>

#include "base/mapping.h"
#include "kvmcore/base/units.h"

namespace kvmcore {

class ReadBuffers {
 public:
  static constexpr uint64_t kSize = 128_KiB;  // Stays in the cache between the read and the copy.

  // For `bytes`, which are at most `kSize`. It comes back here when its last owner lets go, which
  // must be on the same thread.
  absl::StatusOr<std::shared_ptr<std::byte>> Take(uint64_t bytes);

 private:
  void GiveBack(size_t number, uint64_t bytes);

  std::vector<Mapping> buffers_;
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> free_;  // The lowest first.
};

}  // namespace kvmcore
