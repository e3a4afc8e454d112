// Which files a thread may open, create and remove, through Linux's Landlock. Thread-safe.
#pragma once

#include <cstdint>
#include <filesystem>

#include <absl/status/statusor.h>

#include "confine/needs.h"
#include "kvmcore/base/fd.h"

namespace kvmcore::confine {

// Whatever it does not allow is refused, with EACCES.
class FileRules {
 public:
  // Fails if this host has no Landlock.
  static absl::StatusOr<FileRules> Create();

  // For a file, or for all that is below a directory. The rule lasts as long as the kernel keeps
  // the inode, which on procfs and 9p is only for as long as the result is kept.
  absl::StatusOr<Fd> Allow(const std::filesystem::path& path, FileAccess access);

  // For good, on the calling thread and those that it starts. Earlier rules still hold.
  absl::Status Enforce() const;

 private:
  FileRules(Fd ruleset, uint64_t handled) : ruleset_(std::move(ruleset)), handled_(handled) {}

  Fd ruleset_;
  uint64_t handled_;  // The kinds of access that this kernel can refuse.
};

}  // namespace kvmcore::confine
