// What tells whether a base image is still the one that an overlay or a snapshot was made on.
// Reading all of it would take too long, so this goes by its time, its size and its start.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

namespace kvmcore {

inline constexpr size_t kMaxImageFiles = 16;  // An image, and its backing files.

// Overlays and snapshots store it as it is.
struct FileStamp {
  uint64_t size = 0;
  int64_t modified = 0;   // As `ModificationTime` gives it.
  uint64_t checksum = 0;  // Of the first 64 KiB.
};

absl::StatusOr<FileStamp> StampOf(uint64_t size, int64_t modified,
                                  absl::FunctionRef<absl::Status(std::span<std::byte>)> read_start);

// `base` and `user` are what messages call the image, and what lies on it.
absl::Status CheckSameFiles(std::span<const FileStamp> then, std::span<const FileStamp> now,
                            const std::string& base, const std::string& user);

}  // namespace kvmcore
