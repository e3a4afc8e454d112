// What the jail's steps have in common.
#pragma once

#include <fcntl.h>

#include <filesystem>

#include "base/status.h"
#include "kvmcore/base/fd.h"

namespace vmm {

// For a system call's result.
inline absl::Status Did(int64_t result, const std::string& what) {
  return result >= 0 ? absl::OkStatus() : kvmcore::ErrnoError("cannot {}", what);
}

// In one call, as the kernel's own files need. `more_flags` are those of open(2).
inline absl::Status WriteText(int directory, const std::filesystem::path& path,
                              const std::string& text, int more_flags = 0) {
  const kvmcore::Fd file(openat(directory, path.c_str(), O_WRONLY | O_CLOEXEC | more_flags, 0644));
  return Did(file ? write(file.get(), text.data(), text.size()) : -1,
             fmt::format("write {} to {}", kvmcore::Quote(text), kvmcore::Quote(path.native())));
}

}  // namespace vmm
