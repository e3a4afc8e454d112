#include "devices/block/overlay_file.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/bits.h"
#include "base/file.h"
#include "kvmcore/base/units.h"

namespace kvmcore {
namespace {

constexpr std::array<char, 8> kOverlayMagic = {'K', 'V', 'M', 'C', 'O', 'V', 'L', 'Y'};
constexpr uint32_t kOverlayVersion = 1;
constexpr uint64_t kStartOfBits = 4_KiB;

struct OverlayHeader {
  uint64_t ComputeChecksum() const { return XXH3_64bits(this, offsetof(OverlayHeader, checksum)); }

  std::array<char, 8> magic = kOverlayMagic;
  uint32_t version = kOverlayVersion;
  uint32_t base_files = 0;  // Zero if what it does not hold is zeros.
  uint64_t disk_size = 0;
  std::array<FileStamp, kMaxImageFiles> stamps = {};
  uint64_t checksum = 0;
};
static_assert(sizeof(OverlayHeader) == 416);

std::vector<FileStamp> StampsOfBase(const DiskBackend* below) {
  if (below == nullptr || below->base() == nullptr) return {};
  return below->base()->stamps();
}

absl::StatusOr<OverlayHeader> ReadOverlayHeader(const ImageFile& file) {
  OverlayHeader header;
  const bool has_one = file.size() >= sizeof(header);
  if (has_one) RETURN_IF_ERROR(ReadAll(file.fd(), file.name(), 0, WritableBytesOf(header)));
  if (!has_one || header.magic != kOverlayMagic) {
    return InvalidArgument("{} holds something else; name a new file, or an overlay", file.name());
  }
  if (header.version != kOverlayVersion) {
    return InvalidArgument("{} is of version {}; use a later kvmcore", file.name(), header.version);
  }
  const bool is_sound =
      header.checksum == header.ComputeChecksum() && header.base_files <= kMaxImageFiles &&
      header.disk_size <= kMaxLayeredDiskSize && IsAligned(header.disk_size, kSectorSize);
  if (!is_sound) return DataLoss("{} has a damaged header", file.name());
  return header;
}

absl::Status CheckLiesOn(const DiskBackend* below, const OverlayHeader& header,
                         const std::string& name) {
  const bool needs_a_base = header.base_files != 0;
  if (below == nullptr) {
    return needs_a_base ? InvalidArgument("{} needs the image that it was made on", name)
                        : absl::OkStatus();
  }
  if (!needs_a_base) return InvalidArgument("{} holds a whole disk, and so takes no image", name);
  RETURN_IF_ERROR(CheckSameFiles(std::span(header.stamps).first(header.base_files),
                                 StampsOfBase(below), below->name(), name));
  if (header.disk_size == below->size()) return absl::OkStatus();
  return FailedPrecondition("{} was made on {} in another format", name, below->name());
}

absl::StatusOr<std::unique_ptr<ImageFile>> OpenKeptOrNameless(const std::filesystem::path& path,
                                                              bool may_create) {
  if (OverlayFile::IsKept(path)) {
    if (std::error_code ignored; is_block_file(path, ignored)) {
      return InvalidArgument("overlay {} is a block device, and must be a file",
                             Quote(path.native()));
    }
    return ImageFile::Open(path, O_RDWR | (may_create ? O_CREAT : 0),
                           "overlay " + Quote(path.native()));
  }
  const std::filesystem::path directory = OverlayFile::DirectoryFor(path);
  auto file = ImageFile::Open(directory, O_RDWR | O_TMPFILE | O_EXCL,
                              "an overlay in " + Quote(directory.native()));
  if (file.ok()) return file;
  return WithCure(file.status(), "choose another place with --disk [FILE],overlay=DIRECTORY");
}

}  // namespace

bool OverlayFile::IsKept(const std::filesystem::path& path) {
  std::error_code ignored;
  return path.has_filename() && !is_directory(path, ignored);
}

std::filesystem::path OverlayFile::DirectoryFor(const std::filesystem::path& path) {
  if (path.empty()) return "/var/tmp";
  if (!IsKept(path)) return path;
  return path.has_parent_path() ? path.parent_path() : ".";
}

absl::StatusOr<std::unique_ptr<OverlayFile>> OverlayFile::Open(const std::filesystem::path& path,
                                                               const DiskBackend* below) {
  if (below != nullptr && below->size() > kMaxLayeredDiskSize) {
    return OutOfRange("{} is over {}, the most for an overlay", below->name(),
                      FormatSize(kMaxLayeredDiskSize));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<ImageFile> file,
                   OpenKeptOrNameless(path, /*may_create=*/below != nullptr));
  const bool is_new = file->size() == 0;
  if (is_new && below == nullptr) return InvalidArgument("a new overlay needs an image to lie on");

  uint64_t disk_size = is_new ? below->size() : 0;
  if (!is_new) {
    ASSIGN_OR_RETURN(const OverlayHeader header, ReadOverlayHeader(*file));
    RETURN_IF_ERROR(CheckLiesOn(below, header, file->name()));
    disk_size = header.disk_size;
  }
  ASSIGN_OR_RETURN(BlockSet held, BlockSet::Create(disk_size));
  std::unique_ptr<OverlayFile> overlay(
      new OverlayFile(std::move(file), IsKept(path), disk_size, std::move(held)));
  RETURN_IF_ERROR(is_new ? overlay->Format(path, *below) : overlay->Load());
  return overlay;
}

OverlayFile::OverlayFile(std::unique_ptr<ImageFile> file, bool is_kept, uint64_t disk_size,
                         BlockSet held)
    : file_(std::move(file)),
      is_kept_(is_kept),
      disk_size_(disk_size),
      data_start_(AlignUp(kStartOfBits + BlockSet::SizeOfBits(disk_size), 2_MiB)),
      held_(std::move(held)) {}

absl::Status OverlayFile::Grow() const {
  const auto size = static_cast<off_t>(PlaceOf(AlignUp(disk_size_, kDiskBlockSize)));
  return ftruncate(file_->fd(), size) == 0 ? absl::OkStatus()
                                           : ErrnoError("cannot write {}", file_->name());
}

// The header comes first, so that a kill leaves a file that `Open` knows.
absl::Status OverlayFile::Format(const std::filesystem::path& path,
                                 const DiskBackend& below) const {
  if (!is_kept_) return Grow();
  const std::vector<FileStamp> stamps = StampsOfBase(&below);
  OverlayHeader header = {.base_files = static_cast<uint32_t>(stamps.size()),
                          .disk_size = disk_size_};
  std::ranges::copy(stamps, header.stamps.begin());
  header.checksum = header.ComputeChecksum();
  RETURN_IF_ERROR(WriteAll(file_->fd(), file_->name(), 0, BytesOf(header)));
  RETURN_IF_ERROR(file_->Sync());
  RETURN_IF_ERROR(Grow());

  const Fd directory(open(DirectoryFor(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory && fsync(directory.get()) == 0) return absl::OkStatus();
  return ErrnoError("cannot write the directory of {}", file_->name());
}

absl::Status OverlayFile::Load() {
  if (file_->size() == sizeof(OverlayHeader)) return Grow();
  const uint64_t size_in_blocks = AlignUp(disk_size_, kDiskBlockSize);
  if (file_->size() < PlaceOf(size_in_blocks)) return DataLoss("{} is truncated", file_->name());

  const Extent bits = {.offset = kStartOfBits, .size = held_.bits().size()};
  for (const Extent& part :
       Intersection(kvmcore::DataExtents(file_->fd(), BlockSet::kPageSize), {&bits, 1})) {
    RETURN_IF_ERROR(ReadAll(file_->fd(), file_->name(), part.offset,
                            held_.bits().subspan(part.offset - kStartOfBits, part.size)));
  }
  const std::vector<Extent> held = held_.Extents();
  if (held.empty() || held.back().end() <= size_in_blocks) return absl::OkStatus();
  return DataLoss("{} is damaged: it holds blocks past the end of its disk", file_->name());
}

void OverlayFile::Hold(Extent extent) {
  if (extent.size == 0 || held_.HasAll(extent)) return;
  // Whoever sees the bits, and then flushes, must find their pages listed.
  const MutexLock lock(mutex_);
  held_.Add(extent);
  if (!is_kept_) return;
  for (uint64_t page = extent.offset / BlockSet::kSpanOfAPage;
       page * BlockSet::kSpanOfAPage < extent.end(); ++page) {
    stale_pages_.insert(page);
  }
}

std::vector<Extent> OverlayFile::DataExtents() const {
  const Extent data = {.offset = data_start_, .size = AlignUp(disk_size_, kDiskBlockSize)};
  std::vector<Extent> extents =
      Intersection(kvmcore::DataExtents(file_->fd(), kDiskBlockSize), {&data, 1});
  for (Extent& extent : extents) extent.offset -= data_start_;
  return extents;
}

absl::Status OverlayFile::Flush() {
  if (!is_kept_) return absl::OkStatus();
  const MutexLock one_at_a_time(flush_mutex_);
  std::map<uint64_t, std::array<std::byte, BlockSet::kPageSize>> pages;
  {
    const MutexLock lock(mutex_);
    for (const uint64_t page : std::exchange(stale_pages_, {})) {
      std::memcpy(pages[page].data(), &held_.bits()[page * BlockSet::kPageSize],
                  BlockSet::kPageSize);
    }
  }
  RETURN_IF_ERROR(file_->Sync());
  if (pages.empty()) return absl::OkStatus();

  for (const auto& [page, bits] : pages) {
    absl::Status written =
        WriteAll(file_->fd(), file_->name(), kStartOfBits + page * BlockSet::kPageSize, bits);
    if (written.ok()) continue;
    const MutexLock lock(mutex_);
    for (const auto& unwritten : pages) stale_pages_.insert(unwritten.first);
    return written;
  }
  return file_->Sync();
}

}  // namespace kvmcore
