// A disk that is a raw image or a block device, locked against other writers. Thread-safe.
#pragma once

#include "base/mutex.h"
#include "devices/block/backend.h"
#include "kvmcore/base/fd.h"
#include "kvmcore/devices/config.h"

namespace kvmcore {

class RawImage final : public DiskBackend {
 public:
  static absl::StatusOr<std::unique_ptr<DiskBackend>> Open(const DiskConfig& config);

  RawImage(Fd fd, const DiskConfig& config, uint64_t file_size);

  const std::string& name() const override { return name_; }
  const std::filesystem::path& path() const override { return path_; }
  bool read_only() const override { return read_only_; }
  // What the file lacks of its last sector reads as zeros, and writing there extends it.
  uint64_t size() const override;
  int64_t modified() const override;
  int direct_fd() const override { return fd(); }

  absl::Status Read(uint64_t offset, std::span<const iovec> buffers) override;
  absl::Status Write(uint64_t offset, std::span<const iovec> buffers) override;
  absl::Status Discard(uint64_t offset, uint64_t size) override;
  // Once this has failed it always does. The kernel has dropped the pages that it could not write,
  // and would call the next flush a success.
  absl::Status Flush() override;

  // If `path` is this file, the two share a lock.
  absl::StatusOr<std::unique_ptr<DiskBackend>> Reopen(
      const std::filesystem::path& path) const override;

 private:
  int fd() const { return fd_.get(); }
  bool IsAt(const std::filesystem::path& path) const;

  const Fd fd_;
  const std::filesystem::path path_;
  const std::string name_;
  const uint64_t file_size_;  // When it was opened.
  const bool read_only_;
  Mutex flush_mutex_;
  bool lost_writes_ ABSL_GUARDED_BY(flush_mutex_) = false;
};

}  // namespace kvmcore
