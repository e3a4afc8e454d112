#include "devices/block/raw_image.h"

#include <unistd.h>

#include <algorithm>

#include "base/bits.h"
#include "base/file.h"
#include "devices/block/open.h"

namespace kvmcore {

absl::StatusOr<std::unique_ptr<DiskBackend>> RawImage::Create(std::unique_ptr<ImageFile> file,
                                                              const DiskConfig& config) {
  FileStamp stamp;
  if (config.read_only) {
    ASSIGN_OR_RETURN(stamp, file->Stamp());
  }
  return std::unique_ptr<DiskBackend>(new RawImage(std::move(file), config, stamp));
}

absl::StatusOr<std::unique_ptr<DiskBackend>> RawImage::Reopen(
    const std::filesystem::path& path) const {
  DiskConfig config = config_;
  config.path = path;
  if (!file_->IsAt(path)) return OpenImage(config);
  ASSIGN_OR_RETURN(std::unique_ptr<ImageFile> again, file_->OpenAgain());
  return Create(std::move(again), config);
}

uint64_t RawImage::size() const { return AlignUp(file_->size(), kSectorSize); }

absl::Status RawImage::Read(uint64_t offset, std::span<const iovec> buffers) {
  for (const iovec& buffer : buffers) {
    const std::span<std::byte> bytes = BytesIn(buffer);
    const uint64_t certain =
        std::min<uint64_t>(bytes.size(), file_->size() - std::min(offset, file_->size()));
    RETURN_IF_ERROR(ReadAll(file_->fd(), name(), offset, bytes.first(certain)));
    if (const std::span<std::byte> tail = bytes.subspan(certain); !tail.empty()) {
      std::ranges::fill(tail, std::byte{0});
      if (pread(file_->fd(), tail.data(), tail.size(), static_cast<off_t>(offset + certain)) < 0) {
        return ErrnoError("cannot read {}", name());
      }
    }
    offset += bytes.size();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Extent>> RawImage::DataExtents() const {
  std::vector<Extent> all = {{.offset = 0, .size = AlignUp(size(), kDiskBlockSize)}};
  const bool tells_of_holes = lseek(file_->fd(), 0, SEEK_DATA) >= 0 || errno == ENXIO;
  if (!tells_of_holes) return all;
  return Intersection(kvmcore::DataExtents(file_->fd(), kDiskBlockSize), all);
}

}  // namespace kvmcore
