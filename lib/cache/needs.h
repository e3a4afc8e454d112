// What the page cache needs from the kernel, beside what a pager and a snapshot's files do.
#pragma once

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "confine/needs.h"

namespace kvmcore::cache {

// For a machine that has been restored from it.
inline void DeclareClone(confine::Needs& needs) {
  needs.to_run.AllowIoctls({UFFDIO_CONTINUE, UFFDIO_ZEROPAGE, UFFDIO_REGISTER});
}

// To make a fork's files, and to take them over.
inline void DeclareForks(confine::Needs& needs) {
  needs.to_run.Allow({SCMP_SYS(memfd_create)});
  needs.to_run.AllowEach(SCMP_SYS(fcntl), 1, {F_ADD_SEALS, F_GET_SEALS});
}

// To open it, for a restore or a save.
inline void DeclareDirectory(confine::Needs& needs) {
  needs.to_run.Allow({SCMP_SYS(getdents64), SCMP_SYS(statfs), SCMP_SYS(geteuid)});
  constexpr confine::Argument kThisProcess = {.index = 0, .value = 0};
  needs.to_run.Allow(SCMP_SYS(prlimit64), {kThisProcess, {.index = 1, .value = RLIMIT_FSIZE}});
}

}  // namespace kvmcore::cache
