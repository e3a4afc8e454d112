#include "snapshot/disk_files.h"

#include <unistd.h>

#include <fmt/core.h>

namespace kvmcore::snapshot {

std::filesystem::path DiskPath(const std::filesystem::path& state, uint32_t number,
                               const Id& snapshot) {
  return fmt::format("{}.disk{}-{}", state.native(), number, Hex(snapshot));
}

Id DiskId(uint32_t number, Id snapshot) {
  snapshot.back() ^= number + 1;
  return snapshot;
}

void RemoveDiskFiles(const std::filesystem::path& state, const Id& snapshot) {
  for (uint32_t number = 0; number < kMaxDisks; ++number)
    unlink(DiskPath(state, number, snapshot).c_str());
}

}  // namespace kvmcore::snapshot
