// An open file or block device that holds a disk's bytes, locked against other writers.
// Thread-safe.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "base/extent.h"
#include "base/iovecs.h"
#include "base/mutex.h"
#include "devices/block/file_stamp.h"
#include "kvmcore/base/fd.h"

namespace kvmcore {

class ImageFile {
 public:
  // `flags` are those of open(2). `name` is what messages call it.
  static absl::StatusOr<std::unique_ptr<ImageFile>> Open(const std::filesystem::path& path,
                                                         int flags, std::string name);
  // The same file, with its size as it is now. The two share a lock.
  absl::StatusOr<std::unique_ptr<ImageFile>> OpenAgain() const;

  int fd() const { return fd_.get(); }
  const std::string& name() const { return name_; }
  uint64_t size() const { return size_; }  // When it was opened.
  int64_t modified() const;
  bool IsAt(const std::filesystem::path& path) const;
  absl::StatusOr<FileStamp> Stamp() const;

  absl::Status Read(uint64_t offset, std::span<const iovec> buffers) const;
  absl::Status Write(uint64_t offset, std::span<const iovec> buffers) const;
  absl::Status WriteZeros(Extent extent, bool may_free) const;
  // False if the file system has no holes.
  absl::StatusOr<bool> PunchHole(Extent extent) const;
  // Once this has failed it always does. The kernel has dropped the pages that it could not write,
  // and would call the next one a success.
  absl::Status Sync();

 private:
  ImageFile(Fd fd, std::string name, uint64_t size)
      : fd_(std::move(fd)), name_(std::move(name)), size_(size) {}

  // False if the file system lacks that mode of fallocate(2).
  absl::StatusOr<bool> Allocate(int mode, Extent extent) const;

  const Fd fd_;
  const std::string name_;
  const uint64_t size_;
  Mutex sync_mutex_;
  bool lost_writes_ ABSL_GUARDED_BY(sync_mutex_) = false;
};

}  // namespace kvmcore
