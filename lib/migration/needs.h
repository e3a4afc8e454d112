// What either end of a migration needs from the kernel, given its connections.
#pragma once

#include <seccomp.h>

#include "confine/needs.h"

namespace kvmcore::migration {

inline void Declare(confine::Needs& needs) {
  needs.to_run.Allow({SCMP_SYS(sendmsg), SCMP_SYS(sendto), SCMP_SYS(recvmsg), SCMP_SYS(recvfrom)});
}

}  // namespace kvmcore::migration
