#include "base/window_buffers.h"

#include <sys/mman.h>

#include "base/bits.h"
#include "base/status.h"

namespace kvmcore {

absl::StatusOr<WindowBuffers::Buffer> WindowBuffers::Take() {
  const MutexLock lock(mutex_);
  if (free_.empty()) {
    ASSIGN_OR_RETURN(Mapping added,
                     Mapping::Create(kWindowSize, HostPageSize(), MAP_PRIVATE | MAP_ANONYMOUS));
    free_.push_back(added.data());
    all_.push_back(std::move(added));
  }
  auto* const bytes = reinterpret_cast<Buffer::element_type*>(free_.back());
  free_.pop_back();
  return Buffer(bytes, [this](Buffer::element_type* returned) {
    const MutexLock return_lock(mutex_);
    free_.push_back(returned->data());
  });
}

}  // namespace kvmcore
