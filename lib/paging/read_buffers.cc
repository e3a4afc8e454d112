#include "paging/read_buffers.h"

#include <sys/mman.h>

#include "base/bits.h"
#include "base/status.h"

namespace kvmcore {
namespace {

// These keep their memory between reads. The others, which only a burst needs, keep just the page
// that most faults ask for.
constexpr size_t kWarmBuffers = 8;

}  // namespace

absl::StatusOr<std::shared_ptr<std::byte>> ReadBuffers::Take(uint64_t bytes) {
  if (free_.empty()) {
    ASSIGN_OR_RETURN(Mapping added,
                     Mapping::Create(kSize, HostPageSize(), MAP_PRIVATE | MAP_ANONYMOUS));
    madvise(added.data(), kSize, MADV_NOHUGEPAGE);  // Linux joins neighbouring mappings.
    free_.push(buffers_.size());
    buffers_.push_back(std::move(added));
  }
  const size_t number = free_.top();
  free_.pop();
  const auto give_back = [this, number, bytes](std::byte* /*buffer*/) { GiveBack(number, bytes); };
  return std::shared_ptr<std::byte>(buffers_[number].data(), give_back);
}

void ReadBuffers::GiveBack(size_t number, uint64_t bytes) {
  const uint64_t page = HostPageSize();
  if (number >= kWarmBuffers && bytes > page) {
    madvise(buffers_[number].data() + page, bytes - page, MADV_DONTNEED);
  }
  free_.push(number);
}

}  // namespace kvmcore
