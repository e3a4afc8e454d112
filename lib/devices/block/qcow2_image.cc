#include "devices/block/qcow2_image.h"

#include <endian.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>

#include "base/bits.h"
#include "base/file.h"

namespace kvmcore::qcow2 {
namespace {

// Of an entry in either table.
constexpr uint64_t kOffsetBits = 0x00ff'ffff'ffff'fe00;
constexpr int kIsZeros = 0;
constexpr int kIsCompressed = 62;

// With both, `stored` may go on into the next cluster's data.
bool InflateZlib(std::span<std::byte> stored, std::span<std::byte> cluster) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return false;
  stream.next_in = reinterpret_cast<Bytef*>(stored.data());
  stream.avail_in = stored.size();
  stream.next_out = reinterpret_cast<Bytef*>(cluster.data());
  stream.avail_out = cluster.size();
  const int result = inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  return stream.avail_out == 0 && (result == Z_STREAM_END || result == Z_BUF_ERROR);
}

bool InflateZstd(std::span<const std::byte> stored, std::span<std::byte> cluster) {
  while (!cluster.empty()) {
    const size_t frame_size = ZSTD_findFrameCompressedSize(stored.data(), stored.size());
    if (ZSTD_isError(frame_size) || frame_size == 0) return false;
    const size_t made = ZSTD_decompress(cluster.data(), cluster.size(), stored.data(), frame_size);
    if (ZSTD_isError(made)) return false;
    stored = stored.subspan(frame_size);
    cluster = cluster.subspan(made);
  }
  return true;
}

}  // namespace

absl::StatusOr<std::unique_ptr<DiskBackend>> Image::Create(std::unique_ptr<ImageFile> file,
                                                           const Header& header,
                                                           std::unique_ptr<DiskBackend> backing) {
  std::unique_ptr<Image> image(new Image(std::move(file), header, std::move(backing)));
  ASSIGN_OR_RETURN(
      image->first_table_,
      image->ReadEntries(header.first_table_offset, DivideUp(header.size, header.table_span())));
  if (image->backing_) image->stamps_ = image->backing_->stamps();
  ASSIGN_OR_RETURN(const FileStamp own, image->file_->Stamp());
  image->stamps_.insert(image->stamps_.begin(), own);
  return image;
}

absl::Status Image::Damaged(uint64_t offset) const {
  return DataLoss("{} is damaged or truncated at offset {:#x} of the disk", name(), offset);
}

absl::StatusOr<std::vector<uint64_t>> Image::ReadEntries(uint64_t place, uint64_t count) const {
  if (place + count * sizeof(uint64_t) > file_->size()) {
    return DataLoss("{} is damaged or truncated: it lacks a table at {:#x}", name(), place);
  }
  std::vector<uint64_t> entries(count);
  RETURN_IF_ERROR(ReadAll(file_->fd(), name(), place, std::as_writable_bytes(std::span(entries))));
  for (uint64_t& entry : entries) entry = be64toh(entry);
  return entries;
}

Image::Cluster Image::Decode(uint64_t entry) const {
  if (HasBit(entry, kIsCompressed)) {
    // The low bits are its first byte, and the rest count the further sectors that it reaches into.
    const uint32_t count_bits = header_.cluster_bits - 8;
    const uint32_t offset_bits = kIsCompressed - count_bits;
    const uint64_t offset = entry % (uint64_t{1} << offset_bits);
    const uint64_t sectors = 1 + (entry >> offset_bits) % (uint64_t{1} << count_bits);
    return {.kind = Kind::kCompressed,
            .place = {offset, sectors * kSectorSize - offset % kSectorSize}};
  }
  if (header_.has_zero_flags && HasBit(entry, kIsZeros)) return {.kind = Kind::kZeros};
  if ((entry & kOffsetBits) == 0) return {.kind = Kind::kAbsent};
  return {.kind = Kind::kStored, .place = {entry & kOffsetBits, header_.cluster_size()}};
}

absl::StatusOr<std::vector<Image::Cluster>> Image::FindClusters(Extent extent) const {
  const uint64_t start = extent.offset % header_.table_span();
  const uint64_t first = start / header_.cluster_size();
  const uint64_t count = DivideUp(start + extent.size, header_.cluster_size()) - first;
  std::vector<Cluster> clusters(count, {.kind = Kind::kAbsent});

  const uint64_t table = first_table_[extent.offset / header_.table_span()] & kOffsetBits;
  if (table == 0) return clusters;
  ASSIGN_OR_RETURN(const std::vector<uint64_t> entries,
                   ReadEntries(table + first * sizeof(uint64_t), count));
  std::ranges::transform(entries, clusters.begin(),
                         [this](uint64_t entry) { return Decode(entry); });
  return clusters;
}

absl::Status Image::Read(uint64_t offset, std::span<const iovec> buffers) {
  const uint64_t end = offset + TotalSize(buffers);
  const auto size_within = [end](uint64_t at, uint64_t unit) {
    return std::min(end, AlignDown(at, unit) + unit) - at;
  };
  for (uint64_t at = offset; at < end;) {
    ASSIGN_OR_RETURN(const std::vector<Cluster> clusters,
                     FindClusters({at, size_within(at, header_.table_span())}));
    for (const Cluster& cluster : clusters) {
      const uint64_t size = size_within(at, header_.cluster_size());
      RETURN_IF_ERROR(ReadCluster(cluster, at, Slice(buffers, at - offset, size)));
      at += size;
    }
  }
  return absl::OkStatus();
}

absl::Status Image::ReadCluster(const Cluster& cluster, uint64_t offset,
                                std::span<const iovec> buffers) {
  const uint64_t within = offset % header_.cluster_size();
  if (cluster.kind == Kind::kAbsent) return ReadBacking(offset, buffers);
  if (cluster.kind == Kind::kZeros) {
    ClearBuffers(buffers);
    return absl::OkStatus();
  }
  if (cluster.kind == Kind::kCompressed) {
    ASSIGN_OR_RETURN(const auto inflated, Inflate(cluster.place, offset));
    Scatter(std::span(inflated->bytes).subspan(within), buffers, 0);
    return absl::OkStatus();
  }
  const uint64_t place = cluster.place.offset + within;
  if (place + TotalSize(buffers) > file_->size()) return Damaged(offset);
  return file_->Read(place, buffers);
}

// A backing file may be shorter than the image.
absl::Status Image::ReadBacking(uint64_t offset, std::span<const iovec> buffers) const {
  const uint64_t there = backing_ && offset < backing_->size() ? backing_->size() - offset : 0;
  ClearBuffers(Slice(buffers, there, UINT64_MAX));
  if (there == 0) return absl::OkStatus();
  return backing_->Read(offset, Slice(buffers, 0, there));
}

absl::StatusOr<std::shared_ptr<const Image::Inflated>> Image::Inflate(Extent place,
                                                                      uint64_t offset) {
  {
    const MutexLock lock(mutex_);
    if (latest_ && latest_->place == place) return latest_;
  }
  if (place.offset >= file_->size()) return Damaged(offset);
  // The file may end within the last of its sectors.
  std::vector<std::byte> stored(std::min(place.size, file_->size() - place.offset));
  RETURN_IF_ERROR(ReadAll(file_->fd(), name(), place.offset, stored));

  const auto inflated = std::make_shared<Inflated>();
  inflated->place = place;
  inflated->bytes.resize(header_.cluster_size());
  const bool is_whole = header_.uses_zstd ? InflateZstd(stored, inflated->bytes)
                                          : InflateZlib(stored, inflated->bytes);
  if (!is_whole) return Damaged(offset);

  const MutexLock lock(mutex_);
  latest_ = inflated;
  return latest_;
}

absl::StatusOr<std::vector<Extent>> Image::DataExtents() const {
  std::vector<Extent> extents;
  for (uint64_t start = 0; start < size(); start += header_.table_span()) {
    if ((first_table_[start / header_.table_span()] & kOffsetBits) == 0) continue;
    ASSIGN_OR_RETURN(const std::vector<Cluster> clusters,
                     FindClusters({start, std::min(header_.table_span(), size() - start)}));
    for (size_t i = 0; i < clusters.size(); ++i) {
      if (clusters[i].kind == Kind::kAbsent || clusters[i].kind == Kind::kZeros) continue;
      const Extent cluster = {start + i * header_.cluster_size(), header_.cluster_size()};
      Extend(extents, Widen(cluster, kDiskBlockSize));
    }
  }
  if (backing_) {
    ASSIGN_OR_RETURN(const std::vector<Extent> below, backing_->DataExtents());
    extents = Union(std::move(extents), below);
  }
  const Extent all = {.offset = 0, .size = AlignUp(size(), kDiskBlockSize)};
  return Intersection(extents, {&all, 1});
}

}  // namespace kvmcore::qcow2
