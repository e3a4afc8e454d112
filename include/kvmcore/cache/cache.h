// The page cache, in which a packed snapshot is inflated once for the whole host. Its clones map
// that copy, and share each page that they have not written. Thread-safe.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace kvmcore {

// Which cache. Any process that uses one can change the memory of every guest that is restored
// from it, so share it only among processes that trust each other.
struct CacheOptions {
  // On tmpfs, and made if it is not there. By default /dev/shm/kvmcore-<user id>.
  std::filesystem::path directory = {};
  // In bytes. By default a quarter of the host's memory, or half of that tmpfs if that is less.
  std::optional<uint64_t> size = {};
};

// What a cache holds of one snapshot, apart from its parents.
struct CachedSnapshot {
  std::string id;
  std::filesystem::path memory_file;  // Where that was when it was last used.
  uint64_t bytes = 0;
  bool in_use = false;
};

struct CacheContents {
  std::filesystem::path directory;
  uint64_t size = 0;
  std::vector<CachedSnapshot> snapshots;  // The most recently used first.
};

absl::StatusOr<CacheContents> ListCache(const CacheOptions& options);

// Gives up all that no machine is using, and returns what is left.
absl::StatusOr<CacheContents> DropCache(const CacheOptions& options);

}  // namespace kvmcore
