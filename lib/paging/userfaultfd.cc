#include "paging/userfaultfd.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <array>

#include "base/bits.h"
#include "base/ioctl.h"

namespace kvmcore {
namespace {

constexpr uint64_t kFeatureMove = 1 << 16;

// Returns the bytes done; if that is not all, `errno` says why.
uint64_t Fill(int fd, uint64_t request, HostRange to, const std::byte* from) {
  uint64_t done = 0;
  while (done < to.size) {
    uffdio_copy fill{};
    fill.dst = to.start.value() + done;
    fill.src = AddressOf(from + done).value();
    fill.len = to.size - done;
    if (ioctl(fd, request, &fill) == 0) return to.size;
    if (fill.copy <= 0) break;  // The count is signed, and doubles as an error number.
    done += fill.copy;
  }
  return done;
}

// `fill` makes one request for the rest of the range, and returns the count that the kernel gave.
absl::Status FillWhereAbsent(const char* name, HostRange to,
                             absl::FunctionRef<int64_t(uffdio_range rest, uint64_t done)> fill) {
  for (uint64_t done = 0; done < to.size;) {
    const int64_t count = fill({.start = to.start.value() + done, .len = to.size - done}, done);
    if (count > 0) {
      done += count;
    } else if (errno == EEXIST) {
      done += HostPageSize();
    } else if (errno != EAGAIN) {
      return ErrnoError("{} failed", name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<HostMemory> MapEmpty(uint64_t size, PageSize pages) {
  ASSIGN_OR_RETURN(HostMemory memory, HostMemory::Anonymous(size, pages));
  madvise(memory.data(), size, MADV_DONTFORK);  // Pages that a child shares cannot be moved.
  munlock(memory.data(), size);                 // The process may have called mlockall.
  madvise(memory.data(), size, MADV_DONTNEED);
  return memory;
}

absl::StatusOr<Userfaultfd> Userfaultfd::Open(uint64_t features) {
  constexpr int kFlags = O_CLOEXEC | O_NONBLOCK;
  const Fd device(open("/dev/userfaultfd", O_RDWR | O_CLOEXEC));
  Fd fd(device ? ioctl(device.get(), USERFAULTFD_IOC_NEW, kFlags)
               : static_cast<int>(syscall(SYS_userfaultfd, kFlags)));
  if (!fd) {
    return WithCure(ErrnoError("cannot use userfaultfd"),
                    "get access to /dev/userfaultfd (sudo setfacl -m u:$USER:rw /dev/userfaultfd) "
                    "or set sysctl vm.unprivileged_userfaultfd=1");
  }
  // The kernel answers with all the features that it has.
  uffdio_api api = {.api = UFFD_API, .features = features, .ioctls = 0};
  RETURN_IF_ERROR(IOCTL(fd.get(), UFFDIO_API, &api).status());
  return Userfaultfd(std::move(fd), api.features);
}

bool Userfaultfd::can_move() const { return (features_ & kFeatureMove) != 0; }
bool Userfaultfd::can_map_cached() const { return (features_ & UFFD_FEATURE_MINOR_SHMEM) != 0; }
bool Userfaultfd::can_map_singly() const {
  return (features_ & UFFD_FEATURE_WP_HUGETLBFS_SHMEM) != 0;
}

absl::Status Userfaultfd::Register(HostRange range, Mode mode) const {
  uffdio_register request = {.range = {range.start.value(), range.size},
                             .mode = UFFDIO_REGISTER_MODE_MISSING,
                             .ioctls = 0};
  if (mode == Mode::kUnmapped) request.mode |= UFFDIO_REGISTER_MODE_MINOR;
  if (mode == Mode::kMapSingly) request.mode = UFFDIO_REGISTER_MODE_WP;  // We protect no page.
  return IOCTL(fd(), UFFDIO_REGISTER, &request).status();
}

absl::Status Userfaultfd::Unregister(HostRange range) const {
  const uffdio_range request = {range.start.value(), range.size};
  absl::Status status = IOCTL(fd(), UFFDIO_UNREGISTER, &request).status();
  Wake(range);  // A fault that raced with it may have gone to sleep after its own wake-up.
  return status;
}

bool Userfaultfd::ReadFaults(absl::FunctionRef<void(HostAddress)> on_fault) const {
  std::array<uffd_msg, 32> messages;
  const ssize_t bytes = read(fd(), messages.data(), sizeof(messages));
  if (bytes <= 0) return false;
  for (size_t i = 0; i < bytes / sizeof(uffd_msg); ++i) {
    on_fault(HostAddress(messages[i].arg.pagefault.address));  // We ask for no other event.
  }
  return true;
}

absl::Status Userfaultfd::Copy(HostRange to, const std::byte* from) const {
  if (Fill(fd(), UFFDIO_COPY, to, from) == to.size) return absl::OkStatus();
  return ErrnoError("UFFDIO_COPY failed");
}

absl::StatusOr<uint64_t> Userfaultfd::Move(HostRange to, const std::byte* from) const {
  const uint64_t done = Fill(fd(), kUffdioMove, to, from);
  if (done == to.size || errno == EBUSY || errno == EAGAIN) return done;
  return ErrnoError("UFFDIO_MOVE failed");
}

absl::Status Userfaultfd::CopyWhereAbsent(HostRange to, const std::byte* from) const {
  return FillWhereAbsent("UFFDIO_COPY", to, [&](uffdio_range rest, uint64_t done) {
    const uint64_t source = AddressOf(from + done).value();
    uffdio_copy request = {.dst = rest.start, .src = source, .len = rest.len, .mode = 0, .copy = 0};
    ioctl(fd(), UFFDIO_COPY, &request);
    return request.copy;
  });
}

absl::Status Userfaultfd::ZeroWhereAbsent(HostRange to) const {
  return FillWhereAbsent("UFFDIO_ZEROPAGE", to, [&](uffdio_range rest, uint64_t /*done*/) {
    uffdio_zeropage request = {.range = rest, .mode = 0, .zeropage = 0};
    ioctl(fd(), UFFDIO_ZEROPAGE, &request);
    return request.zeropage;
  });
}

absl::Status Userfaultfd::MapCachedWhereAbsent(HostRange to) const {
  return FillWhereAbsent("UFFDIO_CONTINUE", to, [&](uffdio_range rest, uint64_t /*done*/) {
    uffdio_continue request = {.range = rest, .mode = 0, .mapped = 0};
    ioctl(fd(), UFFDIO_CONTINUE, &request);
    return request.mapped;
  });
}

void Userfaultfd::Wake(HostRange range) const {
  const uffdio_range request = {range.start.value(), range.size};
  IOCTL(fd(), UFFDIO_WAKE, &request).IgnoreError();
}

}  // namespace kvmcore
