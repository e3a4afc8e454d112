// A new directory for its owner only, which goes with all that it holds.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <memory>

#include "base/status.h"

namespace kvmcore {

class ScratchFolder {
 public:
  static absl::StatusOr<std::unique_ptr<ScratchFolder>> Create(
      const std::filesystem::path& parent) {
    std::string path = parent / "kvmcore-XXXXXX";
    if (mkdtemp(path.data()) == nullptr) return ErrnoError("cannot make {}", Quote(path));
    return std::unique_ptr<ScratchFolder>(new ScratchFolder(path));
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit ScratchFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path path_;
};

}  // namespace kvmcore
