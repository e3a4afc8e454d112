// What a pager, or the link to an outside fault handler, needs from the kernel.
#pragma once

#include <linux/userfaultfd.h>
#include <seccomp.h>
#include <sys/ioctl.h>

#include "confine/needs.h"
#include "paging/userfaultfd.h"

namespace kvmcore {

inline void DeclarePaging(confine::Needs& needs) {
  needs.to_run.AllowIoctls({UFFDIO_COPY, kUffdioMove, UFFDIO_WAKE, UFFDIO_UNREGISTER});
  needs.to_set_up.Allow({SCMP_SYS(userfaultfd)});
  needs.to_set_up.AllowIoctlsOfType(UFFDIO);
  needs.to_set_up.AllowFile("/dev/userfaultfd", confine::FileAccess::kAll);
  // To hand the descriptor to a handler, and to watch that handler's process.
  needs.to_set_up.Allow({SCMP_SYS(sendmsg), SCMP_SYS(getsockopt), SCMP_SYS(pidfd_open)});
}

}  // namespace kvmcore
