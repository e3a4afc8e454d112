// A file that gets its name only once it is whole. Until then it is "<name>.partial", so what a
// killed writer leaves is taken over by the next. For its owner only.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"

namespace kvmcore::snapshot {

class PartialFile {
 public:
  static std::filesystem::path PathFor(const std::filesystem::path& path) {
    return path.native() + ".partial";
  }

  // Fails while someone else is writing it, or if it would replace a file that is locked as a disk
  // image or a log.
  static absl::StatusOr<std::unique_ptr<PartialFile>> Create(const std::filesystem::path& path);
  // One that never gets a name, and goes with its last descriptor. With no `directory` it is in
  // memory.
  static absl::StatusOr<std::unique_ptr<PartialFile>> CreateNameless(
      const std::filesystem::path& directory);
  ~PartialFile();

  int fd() const { return fd_.get(); }
  const std::string& name() const { return name_; }
  bool is_nameless() const { return path_.empty(); }
  absl::StatusOr<Fd> Duplicate() const;
  absl::Status Read(uint64_t offset, std::span<std::byte> bytes) const;
  absl::Status Write(uint64_t offset, std::span<const std::byte> bytes) const;
  absl::Status Resize(uint64_t size) const;
  absl::Status Sync() const;
  // Renames it. It is still removed on destruction, unless `Keep` is called.
  absl::Status MoveTo(const std::filesystem::path& path);
  absl::Status SyncName() const;
  void Keep() { kept_ = true; }

 private:
  PartialFile(Fd fd, std::filesystem::path path, std::string name)
      : fd_(std::move(fd)), path_(std::move(path)), name_(std::move(name)) {}

  const Fd fd_;
  std::filesystem::path path_;
  const std::string name_;
  bool kept_ = false;
};

}  // namespace kvmcore::snapshot
