// The lab has no cgroups until a test mounts them.
#pragma once

#include <sys/mount.h>

#include "support/files.h"
#include "support/must.h"

namespace kvmcore {

inline void MountCgroups() {
  if (!InLab()) throw std::runtime_error("a test makes cgroups only in the lab");
  if (std::filesystem::exists("/sys/fs/cgroup/cgroup.procs")) return;
  MustSucceed(mount("none", "/sys/fs/cgroup", "cgroup2", 0, nullptr), "mount");
}

}  // namespace kvmcore
