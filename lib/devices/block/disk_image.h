// A raw disk image, locked against other writers. Its calls block. Thread-safe.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "base/mutex.h"
#include "kvmcore/base/fd.h"
#include "kvmcore/devices/config.h"

namespace kvmcore {

inline constexpr uint64_t kSectorSize = 512;

class DiskImage {
 public:
  static absl::StatusOr<std::unique_ptr<DiskImage>> Open(const DiskConfig& config);

  // Opens `path` in the same way. If it is this file, the two share a lock.
  absl::StatusOr<std::unique_ptr<DiskImage>> Reopen(const std::filesystem::path& path) const;

  const std::string& name() const { return name_; }
  int fd() const { return fd_.get(); }
  bool read_only() const { return read_only_; }
  // Whole sectors. What the file lacks of its last reads as zeros, and writing there extends it.
  uint64_t size() const;

  // In nanoseconds since 1970, or 0 for a block device.
  int64_t modified() const;

  absl::Status Read(uint64_t offset, std::span<const iovec> buffers) const;
  absl::Status Write(uint64_t offset, std::span<const iovec> buffers) const;
  absl::Status Discard(uint64_t offset, uint64_t size) const;
  // Once this has failed it always does, as a loss of data: the kernel has dropped the pages that
  // it could not write, and would call the next flush a success.
  absl::Status Flush();

 private:
  DiskImage(Fd fd, std::string name, uint64_t file_size, bool read_only)
      : fd_(std::move(fd)), name_(std::move(name)), file_size_(file_size), read_only_(read_only) {}

  const Fd fd_;
  const std::string name_;
  const uint64_t file_size_;  // When it was opened.
  const bool read_only_;
  Mutex flush_mutex_;
  bool lost_writes_ ABSL_GUARDED_BY(flush_mutex_) = false;
};

}  // namespace kvmcore
