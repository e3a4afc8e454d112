// Where a user's programs keep what they could fetch or make again.
#pragma once

#include <cstdlib>
#include <filesystem>

#include "base/status.h"

namespace kvmcore {

// Makes `chosen`, or if that is empty kvmcore/`usual` in the user's cache, for its owner only.
// Returns its real path. `role` is what messages call it.
inline absl::StatusOr<std::filesystem::path> MakeCacheDirectory(std::filesystem::path chosen,
                                                                const char* usual,
                                                                const char* role) {
  namespace fs = std::filesystem;
  const char* caches = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  if (chosen.empty() && caches != nullptr && caches[0] == '/') {
    chosen = fs::path(caches) / "kvmcore" / usual;
  } else if (chosen.empty() && home != nullptr && home[0] != '\0') {
    chosen = fs::path(home) / ".cache/kvmcore" / usual;
  }
  if (chosen.empty())
    return FailedPrecondition("HOME is not set, so name a directory for {}", role);

  std::error_code error;
  const bool is_new = create_directories(chosen, error);
  if (is_new) permissions(chosen, fs::perms::owner_all, error);
  fs::path real = error ? fs::path() : canonical(chosen, error);
  if (!error) return real;
  return ErrnoStatus(error.value(),
                     fmt::format("cannot make {} for {}", Quote(chosen.native()), role));
}

}  // namespace kvmcore
