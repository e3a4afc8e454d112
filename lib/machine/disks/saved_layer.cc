#include "machine/disks/saved_layer.h"

#include <algorithm>
#include <array>

#include "base/iovecs.h"
#include "devices/block/open.h"

namespace kvmcore {
namespace {

using snapshot::kChunkSize;

// The part of `extent` that lies in the same chunk as `offset`, from there on.
Extent RestOfChunk(uint64_t offset, Extent extent) {
  return {.offset = offset,
          .size = std::min(AlignDown(offset, kChunkSize) + kChunkSize, extent.end()) - offset};
}

// A bit for each frame that `extent`, which lies within one chunk, touches.
uint32_t FramesTouchedBy(Extent extent) {
  const Extent frames = Widen(extent, kFrameSize);
  return ((1U << (frames.size / kFrameSize)) - 1) << (frames.offset % kChunkSize / kFrameSize);
}

}  // namespace

absl::StatusOr<std::unique_ptr<DiskBackend>> OpenBase(const HeldDisk& record,
                                                      const DiskConfig& config) {
  if (record.stands_alone()) {
    if (!HasImage(config)) return nullptr;
    return InvalidArgument("the snapshot holds all of disk {}, which therefore takes no image",
                           Quote(config.id));
  }
  absl::StatusOr<std::unique_ptr<DiskBackend>> base = OpenImage(config);
  if (!base.ok())
    return WithContext("the snapshot needs the base of " + Quote(config.id), base.status());
  const DiskBackend& image = **base;
  RETURN_IF_ERROR(CheckSameFiles(record.base, image.stamps(), image.name(), "the snapshot"));
  if (image.size() == record.size) return base;
  return FailedPrecondition("the snapshot was made on {} in another format", image.name());
}

SavedLayer::SavedLayer(SavedDisk saved, const std::string& id, std::unique_ptr<DiskBackend> base,
                       std::shared_ptr<cache::CachedImage> cached)
    : saved_(std::move(saved)),
      base_(std::move(base)),
      cached_(std::move(cached)),
      name_(base_ ? base_->name() : "the snapshot's disk " + Quote(id)) {}

uint32_t SavedLayer::OwnFrames(uint64_t chunk) const {
  return base_ ? saved_.image->HeldFrames(chunk) : snapshot::kWholeChunk;
}

bool SavedLayer::IsAllInTheBase(Extent extent) const {
  for (uint64_t at = extent.offset; at < extent.end();) {
    const Extent part = RestOfChunk(at, extent);
    if ((OwnFrames(at / kChunkSize) & FramesTouchedBy(part)) != 0) return false;
    at = part.end();
  }
  return base_ != nullptr;
}

FilePlace SavedLayer::PlaceToRead(Extent extent) const {
  return IsAllInTheBase(extent) ? base_->PlaceToRead(extent) : FilePlace();
}

absl::Status SavedLayer::Read(uint64_t offset, std::span<const iovec> buffers) {
  const Extent all = {.offset = offset, .size = TotalSize(buffers)};
  if (IsAllInTheBase(all)) return base_->Read(offset, buffers);
  for (uint64_t at = offset; at < all.end();) {
    const Extent part = RestOfChunk(at, all);
    RETURN_IF_ERROR(ReadWithinAChunk(part, Slice(buffers, at - offset, part.size)));
    at = part.end();
  }
  return absl::OkStatus();
}

absl::Status SavedLayer::ReadWithinAChunk(Extent extent, std::span<const iovec> buffers) const {
  const uint64_t chunk = extent.offset / kChunkSize;
  const uint32_t wanted = FramesTouchedBy(extent);
  const uint32_t own = wanted & OwnFrames(chunk);
  if (own != wanted) RETURN_IF_ERROR(base_->Read(extent.offset, buffers));
  if (own == 0) return absl::OkStatus();

  std::array<std::byte, kChunkSize> bytes;
  RETURN_IF_ERROR(ReadOwn(chunk, own, bytes));
  for (const Extent& run :
       Intersection(snapshot::RunsInChunk(chunk * kChunkSize, own), {&extent, 1})) {
    Scatter(std::span(bytes).subspan(run.offset % kChunkSize, run.size), buffers,
            run.offset - extent.offset);
  }
  return absl::OkStatus();
}

absl::Status SavedLayer::ReadOwn(uint64_t chunk, uint32_t frames,
                                 snapshot::ChunkBuffer buffer) const {
  const snapshot::ChunkedImage* source = saved_.image.get();
  if (cached_) {
    const cache::PlannedWindow* window = cached_->FindWindow(chunk * kChunkSize);
    if (window != nullptr)
      RETURN_IF_ERROR(cached_->FillChunk(*window, chunk * kChunkSize).status());
    source = cached_.get();
  }
  ASSIGN_OR_RETURN(const uint32_t filled, source->ReadChunk(chunk, frames, buffer));
  snapshot::ClearFrames(frames & ~filled, buffer);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Extent>> SavedLayer::DataExtents() const {
  std::vector<Extent> own = Intersection(saved_.image->HeldExtents(), saved_.image->DataWindows());
  if (!base_) return own;
  ASSIGN_OR_RETURN(const std::vector<Extent> below, base_->DataExtents());
  return Union(std::move(own), below);
}

}  // namespace kvmcore
