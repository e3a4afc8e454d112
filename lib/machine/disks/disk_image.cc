#include "machine/disks/disk_image.h"

#include <algorithm>

#include "base/bits.h"
#include "base/iovecs.h"

namespace kvmcore {
namespace {

FrameMask FramesWithin(std::span<const Extent> extents, Extent window) {
  FrameMask frames;
  auto extent = std::ranges::upper_bound(extents, window.offset, {}, &Extent::end);
  for (; extent != extents.end() && extent->offset < window.end(); ++extent) {
    const uint64_t start = std::max(extent->offset, window.offset);
    frames |= FramesOf({.offset = start, .size = std::min(extent->end(), window.end()) - start});
  }
  return frames;
}

}  // namespace

absl::StatusOr<DiskImage> DiskImage::Of(std::shared_ptr<DiskBackend> disk,
                                        std::shared_ptr<WriteLog> log,
                                        std::function<absl::Status()> go_on) {
  DiskImage image;
  ASSIGN_OR_RETURN(image.data_, disk->DataExtents());
  image.disk_ = std::move(disk);
  image.log_ = std::move(log);
  image.go_on_ = std::move(go_on);
  return image;
}

absl::StatusOr<std::vector<Extent>> DiskImage::TakeChanges() {
  if (!log_) return std::vector<Extent>();
  std::optional<std::vector<Extent>> written = log_->Take();
  if (!written)
    return FailedPrecondition("{} was replaced while it was being saved", disk_->name());
  data_ = Union(std::move(data_), *written);
  return *std::move(written);
}

uint64_t DiskImage::size() const { return AlignUp(disk_->size(), kFrameSize); }

absl::Status DiskImage::ReadWindow(Window& window) const {
  if (go_on_) RETURN_IF_ERROR(go_on_());
  window.frames &= FramesWithin(data_, {.offset = window.offset, .size = kWindowSize});
  return window.ForEachRun(window.frames, [this](uint64_t offset, std::span<std::byte> bytes) {
    const uint64_t on_the_disk = std::min(bytes.size(), disk_->size() - offset);
    std::ranges::fill(bytes.subspan(on_the_disk), std::byte{0});
    return disk_->Read(offset, BufferOf(bytes.first(on_the_disk)));
  });
}

absl::Status DiskSink::WriteWindow(Window& window, const FrameMask& zeros) {
  const auto on_the_disk = [this](uint64_t offset, uint64_t size) {
    return std::min(size, disk_.size() - offset);
  };
  for (const Extent& run : RunsOf(window.offset, zeros)) {
    RETURN_IF_ERROR(
        disk_.WriteZeros({run.offset, on_the_disk(run.offset, run.size)}, /*may_free=*/true));
  }
  return window.ForEachRun(window.frames, [&](uint64_t offset, std::span<std::byte> bytes) {
    return disk_.Write(offset, BufferOf(bytes.first(on_the_disk(offset, bytes.size()))));
  });
}

}  // namespace kvmcore
