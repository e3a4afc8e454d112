// A disk that is a raw image or a block device. Thread-safe.
#pragma once

#include "devices/block/backend.h"
#include "devices/block/image_file.h"
#include "kvmcore/devices/config.h"

namespace kvmcore {

class RawImage final : public DiskBackend {
 public:
  // `config` is what `file` was opened from.
  static absl::StatusOr<std::unique_ptr<DiskBackend>> Create(std::unique_ptr<ImageFile> file,
                                                             const DiskConfig& config);

  const std::string& name() const override { return file_->name(); }
  bool read_only() const override { return config_.read_only; }
  // What the file lacks of its last sector reads as zeros, and writing there extends it.
  uint64_t size() const override;
  int64_t modified() const override { return file_->modified(); }

  absl::Status Read(uint64_t offset, std::span<const iovec> buffers) override;
  absl::Status Write(uint64_t offset, std::span<const iovec> buffers) override {
    return file_->Write(offset, buffers);
  }
  absl::Status WriteZeros(Extent extent, bool may_free) override {
    return file_->WriteZeros(extent, may_free);
  }
  // A discard is only advice, which a file system without holes cannot take.
  absl::Status Discard(Extent extent) override { return file_->PunchHole(extent).status(); }
  absl::Status Flush() override { return read_only() ? absl::OkStatus() : file_->Sync(); }

  FilePlace PlaceToRead(Extent extent) const override {
    return {.fd = file_->fd(), .offset = extent.offset};
  }
  FilePlace BeginDirectWrite(Extent extent) override { return PlaceToRead(extent); }

  absl::StatusOr<std::vector<Extent>> DataExtents() const override;
  std::vector<FileStamp> stamps() const override { return {stamp_}; }
  absl::StatusOr<std::unique_ptr<DiskBackend>> Reopen(
      const std::filesystem::path& path) const override;

 private:
  RawImage(std::unique_ptr<ImageFile> file, DiskConfig config, FileStamp stamp)
      : file_(std::move(file)), config_(std::move(config)), stamp_(stamp) {}

  const std::unique_ptr<ImageFile> file_;
  const DiskConfig config_;
  const FileStamp stamp_;
};

}  // namespace kvmcore
