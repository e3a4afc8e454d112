#include "paging/userfaultfd.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/status.h"

namespace kvmcore {

absl::StatusOr<Fd> OpenUserfaultfd() {
  constexpr int kFlags = O_CLOEXEC | O_NONBLOCK;
  const Fd device(open("/dev/userfaultfd", O_RDWR | O_CLOEXEC));
  Fd fd(device ? ioctl(device.get(), USERFAULTFD_IOC_NEW, kFlags)
               : static_cast<int>(syscall(SYS_userfaultfd, kFlags)));
  if (fd) return fd;
  return WithCure(ErrnoError("cannot use userfaultfd"),
                  "get access to /dev/userfaultfd (sudo setfacl -m u:$USER:rw /dev/userfaultfd) "
                  "or set sysctl vm.unprivileged_userfaultfd=1");
}

}  // namespace kvmcore
