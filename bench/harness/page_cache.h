// Decides whether a run begins with its files in the host's page cache.
#pragma once

#include <fcntl.h>

#include <filesystem>
#include <vector>

#include "kvmcore/base/fd.h"
#include "kvmcore/base/units.h"

namespace kvmcore::bench {

inline void SetDirectoryCached(const std::filesystem::path& directory, bool cached) {
  std::vector<char> buffer(1_MiB);
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    const Fd file(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    fsync(file.get());  // Only clean pages can be dropped.
    if (cached) {
      while (read(file.get(), buffer.data(), buffer.size()) > 0) {
      }
    } else {
      posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
    }
  }
}

}  // namespace kvmcore::bench
