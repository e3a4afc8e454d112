// Files that are read and written at given offsets. Thread-safe.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"

namespace kvmcore {

// These move every byte, or fail with a message that calls the file `name`.
absl::Status ReadAll(int fd, std::string_view name, uint64_t offset, std::span<std::byte> buffer);
absl::Status WriteAll(int fd, std::string_view name, uint64_t offset,
                      std::span<const std::byte> buffer);

// The path under which this process finds one of its own descriptors.
std::string PathOfDescriptor(int fd);
// Nothing for any other path.
std::optional<int> DescriptorOfPath(const std::filesystem::path& path);
// As open(2). Such a path may be that of a descriptor from a more privileged process, whose file
// this one may not open. The result is then a duplicate, if that has the access that `flags` ask
// for.
Fd OpenPathOrDescriptor(const std::filesystem::path& path, int flags);

absl::StatusOr<Fd> DuplicateOf(int fd, std::string_view name);

// In nanoseconds since 1970. Only a regular file keeps it, and for any other it is 0.
inline int64_t ModificationTime(const struct stat& info) {
  return S_ISREG(info.st_mode) ? info.st_mtim.tv_sec * 1'000'000'000 + info.st_mtim.tv_nsec : 0;
}

inline int64_t ModificationTime(const std::filesystem::path& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 ? ModificationTime(info) : 0;
}

// A regular file whose size is known.
class InputFile {
 public:
  // `role` is what messages call the file, such as "kernel".
  static absl::StatusOr<InputFile> Open(std::string_view role, const std::filesystem::path& path);

  static absl::StatusOr<InputFile> Adopt(Fd fd, std::string name);

  // Role and path, for messages.
  const std::string& name() const { return name_; }
  uint64_t size() const { return size_; }
  int fd() const { return fd_.get(); }

  // Fails, calling the file truncated, unless it holds all of these bytes.
  absl::Status CheckHolds(uint64_t offset, uint64_t size) const;
  // Fails if someone has cut it short since it was opened.
  absl::Status CheckNotShrunk() const;
  // Fills all of `buffer`, or fails.
  absl::Status Read(uint64_t offset, std::span<std::byte> buffer) const;

 private:
  InputFile(Fd fd, std::string name, uint64_t size)
      : fd_(std::move(fd)), name_(std::move(name)), size_(size) {}

  Fd fd_;
  std::string name_;
  uint64_t size_;
};

// `role` is what messages call it.
absl::StatusOr<std::string> ReadWholeFile(const char* role, const std::filesystem::path& path,
                                          uint64_t max_size);

}  // namespace kvmcore
