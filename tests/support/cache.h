// A page cache of a test's own.
#pragma once

#include "kvmcore/cache/cache.h"
#include "support/snapshots.h"

namespace kvmcore {

struct ScratchCache {
  CacheOptions options(std::optional<uint64_t> size = {}) const {
    return {.directory = directory.path(), .size = size};
  }

  // By its own account, and by the kernel's.
  uint64_t held_bytes() const {
    uint64_t bytes = 0;
    for (const CachedSnapshot& held : Must(ListCache(options())).snapshots) bytes += held.bytes;
    return bytes;
  }
  uint64_t allocated_bytes() const {
    uint64_t bytes = 0;
    for (const auto& file : std::filesystem::directory_iterator(directory.path())) {
      bytes += AllocatedBytes(file.path());
    }
    return bytes;
  }

  const ScratchDirectory directory{kMemoryDirectory};
};

}  // namespace kvmcore
