#include "devices/block/overlay.h"

#include <algorithm>
#include <array>

#include "base/bits.h"

namespace kvmcore {

absl::StatusOr<std::unique_ptr<DiskBackend>> Overlay::Open(const std::filesystem::path& path,
                                                           std::unique_ptr<DiskBackend> below,
                                                           bool read_only) {
  ASSIGN_OR_RETURN(std::unique_ptr<OverlayFile> own, OverlayFile::Open(path, below.get()));
  return std::unique_ptr<DiskBackend>(new Overlay(std::move(own), std::move(below), read_only));
}

absl::Status Overlay::ReadBelow(uint64_t offset, std::span<const iovec> buffers) const {
  if (below_) return below_->Read(offset, buffers);
  ClearBuffers(buffers);
  return absl::OkStatus();
}

absl::Status Overlay::Read(uint64_t offset, std::span<const iovec> buffers) {
  const uint64_t end = offset + TotalSize(buffers);
  for (uint64_t at = offset; at < end;) {
    const auto [size, is_held] = own_->held().FirstRunOf({at, end - at});
    const Iovecs run = Slice(buffers, at - offset, size);
    RETURN_IF_ERROR(is_held ? own_->file().Read(own_->PlaceOf(at), run) : ReadBelow(at, run));
    at += size;
  }
  return absl::OkStatus();
}

FilePlace Overlay::PlaceToRead(Extent extent) const {
  if (extent.size == 0) return {};
  const auto [size, is_held] = own_->held().FirstRunOf(extent);
  if (size != extent.size) return {};
  if (is_held) return OwnPlaceOf(extent);
  return below_ ? below_->PlaceToRead(extent) : FilePlace();
}

bool Overlay::NeedsCopyUp(uint64_t edge) const {
  return !IsAligned(edge, kDiskBlockSize) && !own_->held().Has(edge);
}

absl::Status Overlay::CopyUp(uint64_t edge) {
  if (!NeedsCopyUp(edge)) return absl::OkStatus();
  const uint64_t start = AlignDown(edge, kDiskBlockSize);
  const Extent block = {.offset = start, .size = std::min(kDiskBlockSize, size() - start)};
  std::array<std::byte, kDiskBlockSize> bytes;
  const Iovecs buffer = BufferOf(std::span(bytes).first(block.size));
  RETURN_IF_ERROR(ReadBelow(start, buffer));

  return gate_.RunAlone([&] {
    if (own_->held().Has(start)) return absl::OkStatus();  // Someone else was first.
    RETURN_IF_ERROR(own_->file().Write(own_->PlaceOf(start), buffer));
    own_->Hold(block);
    return absl::OkStatus();
  });
}

absl::Status Overlay::Change(Extent extent, absl::FunctionRef<absl::Status()> put) {
  if (extent.size == 0) return absl::OkStatus();
  RETURN_IF_ERROR(CopyUp(extent.offset));
  RETURN_IF_ERROR(CopyUp(extent.end()));
  gate_.Enter();
  absl::Status status = put();
  EndDirectWrite(extent, status.ok());
  return status;
}

absl::Status Overlay::Write(uint64_t offset, std::span<const iovec> buffers) {
  return Change({.offset = offset, .size = TotalSize(buffers)},
                [&] { return own_->file().Write(own_->PlaceOf(offset), buffers); });
}

// An overlay never promises room, so it has no reason to keep any.
absl::Status Overlay::WriteZeros(Extent extent, bool /*may_free*/) {
  const Extent place = {.offset = own_->PlaceOf(extent.offset), .size = extent.size};
  return Change(extent, [&] { return own_->file().WriteZeros(place, /*may_free=*/true); });
}

FilePlace Overlay::BeginDirectWrite(Extent extent) {
  if (NeedsCopyUp(extent.offset) || NeedsCopyUp(extent.end()) || !gate_.TryEnter()) return {};
  return OwnPlaceOf(extent);
}

void Overlay::EndDirectWrite(Extent extent, bool is_whole) {
  if (is_whole) own_->Hold(extent);
  gate_.Leave();
}

absl::StatusOr<std::vector<Extent>> Overlay::DataExtents() const {
  const std::vector<Extent> held = own_->held().Extents();
  std::vector<Extent> own = Intersection(own_->DataExtents(), held);
  if (!below_) return own;
  ASSIGN_OR_RETURN(const std::vector<Extent> below, below_->DataExtents());
  const std::vector<Extent> not_held = Complement(held, AlignUp(size(), kDiskBlockSize));
  return Union(std::move(own), Intersection(below, not_held));
}

std::vector<Extent> Overlay::ExtentsOverBase() const {
  std::vector<Extent> held = own_->held().Extents();
  return below_ ? Union(std::move(held), below_->ExtentsOverBase()) : held;
}

}  // namespace kvmcore
