#include "devices/block/raw_image.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "base/bits.h"
#include "base/file.h"
#include "base/iovecs.h"
#include "base/status.h"

namespace kvmcore {
namespace {

std::string NameOf(const DiskConfig& config) { return "disk " + Quote(config.path.native()); }

// This kind of lock belongs to the open file, so it also parts two disks in one process. It covers
// the bytes that QEMU locks.
absl::Status Lock(int fd, const std::string& name, bool read_only) {
  struct flock lock{};
  lock.l_type = read_only ? F_RDLCK : F_WRLCK;
  if (fcntl(fd, F_OFD_SETLK, &lock) == 0) return absl::OkStatus();
  if (errno != EAGAIN && errno != EACCES) return ErrnoError("cannot lock {}", name);
  return FailedPrecondition("{} is in use; an image can have one writer or many readers", name);
}

absl::Status CheckRaw(int fd, const std::string& name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kFormats = {
      {{"QFI\xfb", "qcow2"}, {"KDMV", "vmdk"}, {"vhdxfile", "vhdx"}, {"<<< Oracle", "vdi"}}};
  std::array<char, 16> start{};
  if (pread(fd, start.data(), start.size(), 0) < 0) return ErrnoError("cannot read {}", name);
  for (const auto& [magic, format] : kFormats) {
    if (std::string_view(start.data(), start.size()).starts_with(magic)) {
      return InvalidArgument("{} is a {} image; make it raw with qemu-img convert -O raw", name,
                             format);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<DiskBackend>> RawImage::Open(const DiskConfig& config) {
  const std::string name = NameOf(config);
  // O_EXCL refuses a block device that is mounted. Without O_NONBLOCK, opening a pipe would wait.
  const int access = config.read_only ? O_RDONLY : O_RDWR | O_EXCL;
  Fd fd(open(config.path.c_str(), access | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat info{};
  if (!fd || fstat(fd.get(), &info) != 0 || fcntl(fd.get(), F_SETFL, 0) != 0) {
    return ErrnoError("cannot open {} for {}", name, config.read_only ? "reading" : "writing");
  }
  if (!S_ISREG(info.st_mode) && !S_ISBLK(info.st_mode)) {
    return InvalidArgument("{} is neither a regular file nor a block device", name);
  }
  const off_t size = lseek(fd.get(), 0, SEEK_END);
  if (size < 0) return ErrnoError("cannot read {}", name);
  RETURN_IF_ERROR(Lock(fd.get(), name, config.read_only));
  RETURN_IF_ERROR(CheckRaw(fd.get(), name));
  return std::make_unique<RawImage>(std::move(fd), config, size);
}

RawImage::RawImage(Fd fd, const DiskConfig& config, uint64_t file_size)
    : fd_(std::move(fd)),
      path_(config.path),
      name_(NameOf(config)),
      file_size_(file_size),
      read_only_(config.read_only) {}

bool RawImage::IsAt(const std::filesystem::path& path) const {
  struct stat ours{};
  struct stat named{};
  if (fstat(fd(), &ours) != 0 || stat(path.c_str(), &named) != 0) return false;
  return ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

absl::StatusOr<std::unique_ptr<DiskBackend>> RawImage::Reopen(
    const std::filesystem::path& path) const {
  const DiskConfig config = {.path = path, .read_only = read_only_};
  if (!IsAt(path)) return Open(config);
  Fd copy(fcntl(fd(), F_DUPFD_CLOEXEC, 0));
  const off_t size = copy ? lseek(copy.get(), 0, SEEK_END) : -1;
  if (size < 0) return ErrnoError("cannot open {} again", name_);
  return std::make_unique<RawImage>(std::move(copy), config, size);
}

uint64_t RawImage::size() const { return AlignUp(file_size_, kSectorSize); }

int64_t RawImage::modified() const {
  struct stat info{};
  return fstat(fd(), &info) == 0 ? ModificationTime(info) : 0;
}

absl::Status RawImage::Read(uint64_t offset, std::span<const iovec> buffers) {
  for (const iovec& buffer : buffers) {
    const std::span<std::byte> bytes = BytesIn(buffer);
    const uint64_t certain =
        std::min<uint64_t>(bytes.size(), file_size_ - std::min(offset, file_size_));
    RETURN_IF_ERROR(ReadAll(fd(), name_, offset, bytes.first(certain)));
    if (const std::span<std::byte> tail = bytes.subspan(certain); !tail.empty()) {
      std::ranges::fill(tail, std::byte{0});
      if (pread(fd(), tail.data(), tail.size(), static_cast<off_t>(offset + certain)) < 0) {
        return ErrnoError("cannot read {}", name_);
      }
    }
    offset += bytes.size();
  }
  return absl::OkStatus();
}

absl::Status RawImage::Write(uint64_t offset, std::span<const iovec> buffers) {
  for (const iovec& buffer : buffers) {
    RETURN_IF_ERROR(WriteAll(fd(), name_, offset, BytesIn(buffer)));
    offset += buffer.iov_len;
  }
  return absl::OkStatus();
}

// A discard is only advice, which a file system without holes cannot take.
absl::Status RawImage::Discard(uint64_t offset, uint64_t size) {
  const bool done =
      size == 0 || fallocate(fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                             static_cast<off_t>(offset), static_cast<off_t>(size)) == 0;
  return done || errno == EOPNOTSUPP ? absl::OkStatus() : ErrnoError("cannot discard in {}", name_);
}

absl::Status RawImage::Flush() {
  const MutexLock lock(flush_mutex_);  // Or only one of two at once would hear of an error.
  if (lost_writes_) return DataLoss("{} has lost writes, since a flush failed", name_);
  if (read_only_ || fdatasync(fd()) == 0) return absl::OkStatus();
  lost_writes_ = true;
  // Even for want of room, since making room would bring nothing back.
  return absl::InternalError(ErrnoError("cannot flush {}", name_).message());
}

}  // namespace kvmcore
