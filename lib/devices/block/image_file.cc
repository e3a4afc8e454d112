#include "devices/block/image_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/status.h"
#include "devices/block/backend.h"

namespace kvmcore {
namespace {

// This kind of lock belongs to the open file, so it also parts two disks in one process. It covers
// the bytes that QEMU locks.
absl::Status Lock(int fd, const std::string& name, bool read_only) {
  struct flock lock{};
  lock.l_type = read_only ? F_RDLCK : F_WRLCK;
  if (fcntl(fd, F_OFD_SETLK, &lock) == 0) return absl::OkStatus();
  if (errno != EAGAIN && errno != EACCES) return ErrnoError("cannot lock {}", name);
  return FailedPrecondition("{} is in use; an image can have one writer or many readers", name);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ImageFile>> ImageFile::Open(const std::filesystem::path& path,
                                                           int flags, std::string name) {
  const bool read_only = (flags & O_ACCMODE) == O_RDONLY;
  // Without O_NONBLOCK, opening a pipe would wait.
  Fd fd = OpenPathOrDescriptor(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  struct stat info{};
  if (!fd || fstat(fd.get(), &info) != 0 || fcntl(fd.get(), F_SETFL, 0) != 0) {
    return ErrnoError("cannot open {} for {}", name, read_only ? "reading" : "writing");
  }
  if (!S_ISREG(info.st_mode) && !S_ISBLK(info.st_mode)) {
    return InvalidArgument("{} is neither a regular file nor a block device", name);
  }
  RETURN_IF_ERROR(Lock(fd.get(), name, read_only));
  const off_t size = lseek(fd.get(), 0, SEEK_END);
  if (size < 0) return ErrnoError("cannot read {}", name);
  return std::unique_ptr<ImageFile>(new ImageFile(std::move(fd), std::move(name), size));
}

absl::StatusOr<std::unique_ptr<ImageFile>> ImageFile::OpenAgain() const {
  ASSIGN_OR_RETURN(Fd copy, DuplicateOf(fd(), name_));
  const off_t size = lseek(copy.get(), 0, SEEK_END);
  if (size < 0) return ErrnoError("cannot open {} again", name_);
  return std::unique_ptr<ImageFile>(new ImageFile(std::move(copy), name_, size));
}

int64_t ImageFile::modified() const {
  struct stat info{};
  return fstat(fd(), &info) == 0 ? ModificationTime(info) : 0;
}

bool ImageFile::IsAt(const std::filesystem::path& path) const {
  struct stat ours{};
  struct stat named{};
  if (fstat(fd(), &ours) != 0 || stat(path.c_str(), &named) != 0) return false;
  return ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

absl::StatusOr<FileStamp> ImageFile::Stamp() const {
  return StampOf(size_, modified(), std::bind_front(ReadAll, fd(), name_, 0));
}

absl::Status ImageFile::Read(uint64_t offset, std::span<const iovec> buffers) const {
  for (const iovec& buffer : buffers) {
    RETURN_IF_ERROR(ReadAll(fd(), name_, offset, BytesIn(buffer)));
    offset += buffer.iov_len;
  }
  return absl::OkStatus();
}

absl::Status ImageFile::Write(uint64_t offset, std::span<const iovec> buffers) const {
  for (const iovec& buffer : buffers) {
    RETURN_IF_ERROR(WriteAll(fd(), name_, offset, BytesIn(buffer)));
    offset += buffer.iov_len;
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> ImageFile::Allocate(int mode, Extent extent) const {
  if (extent.size == 0) return true;
  const auto offset = static_cast<off_t>(extent.offset);
  const auto size = static_cast<off_t>(extent.size);
  if (fallocate(fd(), mode | FALLOC_FL_KEEP_SIZE, offset, size) == 0) return true;
  if (errno == EOPNOTSUPP) return false;
  return ErrnoError("cannot clear a part of {}", name_);
}

absl::StatusOr<bool> ImageFile::PunchHole(Extent extent) const {
  return Allocate(FALLOC_FL_PUNCH_HOLE, extent);
}

absl::Status ImageFile::WriteZeros(Extent extent, bool may_free) const {
  ASSIGN_OR_RETURN(const bool is_done,
                   Allocate(may_free ? FALLOC_FL_PUNCH_HOLE : FALLOC_FL_ZERO_RANGE, extent));
  if (is_done) return absl::OkStatus();
  return WriteAsZeros(extent, std::bind_front(WriteAll, fd(), name_));
}

absl::Status ImageFile::Sync() {
  const MutexLock lock(sync_mutex_);  // Or only one of two at once would hear of an error.
  if (lost_writes_) return DataLoss("{} has lost writes, since a flush failed", name_);
  if (fdatasync(fd()) == 0) return absl::OkStatus();
  lost_writes_ = true;
  // Even for want of room, since making room would bring nothing back.
  return absl::InternalError(ErrnoError("cannot flush {}", name_).message());
}

}  // namespace kvmcore
