#include "paging/userfaultfd.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/syscall.h>

#include <array>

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

}  // namespace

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
  return Userfaultfd(std::move(fd), (api.features & kFeatureMove) != 0);
}

absl::Status Userfaultfd::Register(HostRange range) const {
  uffdio_register request = {{range.start.value(), range.size}, UFFDIO_REGISTER_MODE_MISSING, 0};
  return IOCTL(fd(), UFFDIO_REGISTER, &request).status();
}

void Userfaultfd::Unregister(HostRange range) const {
  const uffdio_range request = {range.start.value(), range.size};
  IOCTL(fd(), UFFDIO_UNREGISTER, &request).IgnoreError();
  Wake(range);  // A fault that raced with it may have gone to sleep after its own wake-up.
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

void Userfaultfd::Wake(HostRange range) const {
  const uffdio_range request = {range.start.value(), range.size};
  IOCTL(fd(), UFFDIO_WAKE, &request).IgnoreError();
}

}  // namespace kvmcore
