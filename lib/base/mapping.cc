#include "base/mapping.h"

#include <sys/mman.h>

#include "base/bits.h"
#include "base/status.h"
#include "kvmcore/base/units.h"

namespace kvmcore {

absl::StatusOr<Mapping> Mapping::Create(uint64_t size, uint64_t alignment, int flags, int fd,
                                        uint64_t offset) {
  if (size == 0 || size > 64_TiB || !IsAligned(size, HostPageSize())) {
    return InvalidArgument("cannot map {} bytes: a mapping is whole {} pages, up to 64 TiB", size,
                           FormatSize(HostPageSize()));
  }
  // Reserve enough addresses to hold an aligned run, give back both ends, and map over the rest.
  const uint64_t slack = alignment - HostPageSize();
  void* reserved = mmap(nullptr, size + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) return ErrnoError("cannot map {}", FormatSize(size));
  const uint64_t head = -AddressOf(reserved).value() % alignment;
  Mapping aligned(static_cast<std::byte*>(reserved) + head, size);
  if (head != 0) munmap(reserved, head);
  if (head != slack) munmap(aligned.data() + size, slack - head);

  if (mmap(aligned.data(), size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, fd,
           static_cast<off_t>(offset)) == MAP_FAILED) {
    return ErrnoError("cannot map {}", FormatSize(size));
  }
  return aligned;
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

absl::Status Mapping::MoveOver(std::byte* place) {
  if (mremap(data(), size(), size(), MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED) {
    return ErrnoError("cannot move a mapping of {}", FormatSize(size()));
  }
  bytes_ = {};
  return absl::OkStatus();
}

bool MakeHugePageIn(int fd, uint64_t offset) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, of Linux 6.1.
  const absl::StatusOr<Mapping> page = Mapping::Create(2_MiB, 2_MiB, MAP_SHARED, fd, offset);
  return page.ok() && madvise(page->data(), page->size(), kCollapse) == 0;
}

uint64_t HugePageSize() { return HostPageSize() * (HostPageSize() / sizeof(uint64_t)); }

}  // namespace kvmcore
