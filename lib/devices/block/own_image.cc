#include "devices/block/own_image.h"

#include "base/bits.h"
#include "base/iovecs.h"
#include "kvmcore/base/units.h"

namespace kvmcore {
namespace {

class OwnImage final : public DiskBackend {
 public:
  OwnImage(const DiskConfig& config, std::string name, FileStamp stamp)
      : store_(config.store), read_only_(config.read_only), name_(std::move(name)), stamp_(stamp) {}

  const std::string& name() const override { return name_; }
  bool read_only() const override { return read_only_; }
  uint64_t size() const override { return stamp_.size; }

  absl::Status Read(uint64_t offset, std::span<const iovec> buffers) override {
    for (const iovec& buffer : buffers) {
      RETURN_IF_ERROR(store_->Read(offset, BytesIn(buffer)));
      offset += buffer.iov_len;
    }
    return absl::OkStatus();
  }

  absl::Status Write(uint64_t offset, std::span<const iovec> buffers) override {
    if (read_only_) return PermissionDenied("{} is read-only", name_);
    for (const iovec& buffer : buffers) {
      RETURN_IF_ERROR(store_->Write(offset, BytesIn(buffer)));
      offset += buffer.iov_len;
    }
    return absl::OkStatus();
  }

  absl::Status WriteZeros(Extent extent, bool /*may_free*/) override {
    return WriteAsZeros(extent, [this](uint64_t offset, std::span<std::byte> zeros) {
      return Write(offset, BufferOf(zeros));
    });
  }

  absl::Status Discard(Extent /*extent*/) override { return absl::OkStatus(); }  // It is advice.
  absl::Status Flush() override { return read_only_ ? absl::OkStatus() : store_->Flush(); }

  absl::StatusOr<std::vector<Extent>> DataExtents() const override {
    return std::vector{Extent{.offset = 0, .size = AlignUp(size(), kDiskBlockSize)}};
  }
  std::vector<FileStamp> stamps() const override { return {stamp_}; }

 private:
  const std::shared_ptr<BlockStore> store_;
  const bool read_only_;
  const std::string name_;
  const FileStamp stamp_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<DiskBackend>> OpenOwnImage(const DiskConfig& config) {
  const std::string name = "the store of disk " + Quote(config.id);
  const uint64_t size = config.store->size();
  if (size == 0 || !IsAligned(size, kSectorSize) || size > INT64_MAX) {
    return InvalidArgument("{} has {} bytes, and needs whole sectors of 512", name, size);
  }
  const auto read = std::bind_front(&BlockStore::Read, config.store, 0);
  const absl::StatusOr<FileStamp> stamp = StampOf(size, /*modified=*/0, read);
  if (!stamp.ok()) return WithContext("cannot read " + name, stamp.status());
  return std::make_unique<OwnImage>(config, name, *stamp);
}

}  // namespace kvmcore
