// What snapshots need from the kernel.
#pragma once

#include <seccomp.h>

#include "confine/needs.h"

namespace kvmcore::snapshot {

// To open and write snapshots by name.
inline void DeclareFiles(confine::Needs& needs) {
  needs.to_run.Allow({SCMP_SYS(ftruncate), SCMP_SYS(unlink), SCMP_SYS(unlinkat)});
  needs.to_run.Allow({SCMP_SYS(openat), SCMP_SYS(mkdir), SCMP_SYS(mkdirat), SCMP_SYS(readlink),
                      SCMP_SYS(readlinkat), SCMP_SYS(getcwd), SCMP_SYS(flock), SCMP_SYS(rename),
                      SCMP_SYS(renameat), SCMP_SYS(fsync), SCMP_SYS(sync_file_range)});
}

}  // namespace kvmcore::snapshot
