// What holds a disk's sectors. Its calls may block. Thread-safe.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include <absl/status/statusor.h>

namespace kvmcore {

inline constexpr uint64_t kSectorSize = 512;

class DiskBackend {
 public:
  virtual ~DiskBackend() = default;

  virtual const std::string& name() const = 0;  // For messages.
  virtual const std::filesystem::path& path() const = 0;
  virtual bool read_only() const = 0;
  virtual uint64_t size() const = 0;  // In bytes, and whole sectors.
  // When it was last written, in nanoseconds since 1970, or 0 if that is not known.
  virtual int64_t modified() const = 0;

  // A file that holds each of the disk's bytes at the same offset, or -1 if there is none. Reads
  // and writes then try that first, through io_uring, and need no thread.
  virtual int direct_fd() const { return -1; }

  // The range lies within the disk. A resource-exhausted error means that the host has no room, and
  // that the call is worth making again.
  virtual absl::Status Read(uint64_t offset, std::span<const iovec> buffers) = 0;
  virtual absl::Status Write(uint64_t offset, std::span<const iovec> buffers) = 0;
  virtual absl::Status Discard(uint64_t offset, uint64_t size) = 0;
  // A data-loss error means that writes are gone for good, and is given for every later flush too.
  virtual absl::Status Flush() = 0;

  // Opens a backend of the same kind to take this one's place. `path` may be this one's own.
  virtual absl::StatusOr<std::unique_ptr<DiskBackend>> Reopen(
      const std::filesystem::path& path) const = 0;
};

}  // namespace kvmcore
