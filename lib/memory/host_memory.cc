#include "kvmcore/memory/host_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>

#include "base/bits.h"
#include "base/mapping.h"
#include "base/status.h"
#include "kvmcore/base/fd.h"
#include "kvmcore/base/units.h"

namespace kvmcore {
namespace {

// KVM maps a huge page only if its guest and host addresses are both aligned to one.
absl::StatusOr<HostMemory> Map(uint64_t size, int flags, int fd = -1, uint64_t offset = 0) {
  const uint64_t smallest = flags & MAP_HUGETLB ? kReservedPageSize : HostPageSize();
  const uint64_t alignment = size >= HugePageSize() ? HugePageSize() : smallest;
  ASSIGN_OR_RETURN(Mapping mapping, Mapping::Create(size, alignment, flags, fd, offset));
  // A guest's secrets and sheer size do not belong in the host process's core dump.
  madvise(mapping.data(), size, MADV_DONTDUMP);
  const auto owner = std::make_shared<Mapping>(std::move(mapping));
  return HostMemory::Borrow({owner->data(), size}, owner);
}

// An arm64 host with 16 or 64 KiB pages has these too, though its default ones are far larger.
absl::StatusOr<HostMemory> MapHugetlb(uint64_t size) {
  if (!IsAligned(size, kReservedPageSize)) {
    return InvalidArgument("{} bytes is not a whole number of {} huge pages", size,
                           FormatSize(kReservedPageSize));
  }
  const int page_size = std::countr_zero(kReservedPageSize) << MAP_HUGE_SHIFT;
  absl::StatusOr<HostMemory> memory =
      Map(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | page_size);
  if (memory.ok()) return memory;
  return WithCure(memory.status(),
                  HugePageSize() == kReservedPageSize
                      ? "reserve enough huge pages with sysctl vm.nr_hugepages"
                      : "reserve enough in /sys/kernel/mm/hugepages/hugepages-2048kB");
}

}  // namespace

absl::StatusOr<HostMemory> HostMemory::Anonymous(uint64_t size, PageSize pages) {
  if (pages == PageSize::kHuge) return MapHugetlb(size);
  ASSIGN_OR_RETURN(HostMemory memory, Map(size, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
  // Only advice: a kernel without transparent huge pages refuses both.
  madvise(memory.data(), size, pages == PageSize::kBase ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
  return memory;
}

absl::StatusOr<HostMemory> HostMemory::Memfd(uint64_t size) {
  Fd fd(memfd_create("guest-memory", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd || ftruncate(fd.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return ErrnoError("cannot create a memory file of {}", FormatSize(size));
  }
  ASSIGN_OR_RETURN(const HostMemory mapped, Map(size, MAP_SHARED, fd.get()));
  const auto owner = std::make_shared<std::pair<HostMemory, Fd>>(mapped, std::move(fd));
  return HostMemory({owner, mapped.data()}, size, owner->second.get());
}

absl::StatusOr<HostMemory> HostMemory::File(int fd, uint64_t offset, uint64_t size,
                                            Sharing sharing) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return ErrnoError("cannot map descriptor {}", fd);
  const uint64_t held = AlignUp(info.st_size, HostPageSize());
  if (S_ISREG(info.st_mode) && (offset > held || size > held - offset)) {
    return OutOfRange("cannot map {} bytes from offset {} of a file that has {}", size, offset,
                      info.st_size);
  }
  return Map(size, sharing == Sharing::kShared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE, fd,
             offset);
}

HostMemory HostMemory::Borrow(std::span<std::byte> bytes, const std::shared_ptr<void>& owner) {
  return {{owner, bytes.data()}, bytes.size(), -1};
}

HostMemory HostMemory::Slice(uint64_t offset, uint64_t size) const {
  offset = std::min(offset, size_);
  return {{data_, data() + offset}, std::min(size, size_ - offset), fd_, offset_ + offset};
}

}  // namespace kvmcore
