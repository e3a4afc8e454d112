// A disk whose writes go to a file of its own, and leave what is below it as it is. Thread-safe.
//
// It holds whole blocks. Before a part of one is first written, the rest is copied up from below.
// A block that has been cleared is held as a hole.
#pragma once

#include "devices/block/backend.h"
#include "devices/block/overlay_file.h"
#include "devices/block/write_gate.h"

namespace kvmcore {

class Overlay final : public DiskBackend {
 public:
  // `path` is as `DiskConfig::overlay_path`. `below` is null for a kept overlay that needs no base.
  // `read_only` keeps only the guest from writing.
  static absl::StatusOr<std::unique_ptr<DiskBackend>> Open(const std::filesystem::path& path,
                                                           std::unique_ptr<DiskBackend> below,
                                                           bool read_only = false);
  ~Overlay() override { own_->Flush().IgnoreError(); }

  const std::string& name() const override { return below_ ? below_->name() : own_->file().name(); }
  bool read_only() const override { return read_only_; }
  uint64_t size() const override { return own_->disk_size(); }

  absl::Status Read(uint64_t offset, std::span<const iovec> buffers) override;
  absl::Status Write(uint64_t offset, std::span<const iovec> buffers) override;
  absl::Status WriteZeros(Extent extent, bool may_free) override;
  absl::Status Discard(Extent extent) override { return WriteZeros(extent, /*may_free=*/true); }
  absl::Status Flush() override { return own_->Flush(); }

  FilePlace PlaceToRead(Extent extent) const override;
  FilePlace BeginDirectWrite(Extent extent) override;
  void EndDirectWrite(Extent extent, bool is_whole) override;

  absl::StatusOr<std::vector<Extent>> DataExtents() const override;
  std::vector<Extent> ExtentsOverBase() const override;
  const DiskBackend* base() const override { return below_ ? below_->base() : nullptr; }

 private:
  Overlay(std::unique_ptr<OverlayFile> own, std::unique_ptr<DiskBackend> below, bool read_only)
      : own_(std::move(own)), below_(std::move(below)), read_only_(read_only) {}

  FilePlace OwnPlaceOf(Extent extent) const {
    return {.fd = own_->file().fd(), .offset = own_->PlaceOf(extent.offset)};
  }
  absl::Status ReadBelow(uint64_t offset, std::span<const iovec> buffers) const;
  // Whether an end of a write lies inside a block that is not held.
  bool NeedsCopyUp(uint64_t edge) const;
  absl::Status CopyUp(uint64_t edge);
  // `put` changes that extent of the disk in the file.
  absl::Status Change(Extent extent, absl::FunctionRef<absl::Status()> put);

  const std::unique_ptr<OverlayFile> own_;
  const std::unique_ptr<DiskBackend> below_;
  const bool read_only_;
  // A copy-up could otherwise put old bytes over those of a write to the whole block.
  WriteGate gate_;
};

}  // namespace kvmcore
