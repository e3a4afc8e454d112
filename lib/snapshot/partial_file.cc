#include "snapshot/partial_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/status.h"

namespace kvmcore::snapshot {
namespace {

// The lock tells of any machine's disk, under any of its names, and of QEMU's.
absl::Status CheckNotInUse(const std::filesystem::path& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct flock lock{};
  lock.l_type = F_WRLCK;
  if (!file || fcntl(file.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) {
    return absl::OkStatus();
  }
  return InvalidArgument("{} is in use as a disk image or a log; save elsewhere",
                         Quote(path.native()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<PartialFile>> PartialFile::Create(
    const std::filesystem::path& path) {
  std::string name = Quote(path.native());
  struct stat named{};
  if (stat(path.c_str(), &named) == 0 && !S_ISREG(named.st_mode))
    return InvalidArgument("{} is not a regular file", name);
  const std::filesystem::path partial = PathFor(path);
  RETURN_IF_ERROR(CheckNotInUse(path));
  RETURN_IF_ERROR(CheckNotInUse(partial));
  Fd fd(open(partial.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  if (!fd) return ErrnoError("cannot create {}", name);
  // Its last writer may have renamed it between our opening and our locking it.
  struct stat opened{};
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0 || fstat(fd.get(), &opened) != 0 ||
      stat(partial.c_str(), &named) != 0 || named.st_ino != opened.st_ino) {
    return AlreadyExists("{} is being written already", name);
  }
  if (ftruncate(fd.get(), 0) != 0) return ErrnoError("cannot create {}", name);
  return std::unique_ptr<PartialFile>(new PartialFile(std::move(fd), partial, std::move(name)));
}

absl::StatusOr<std::unique_ptr<PartialFile>> PartialFile::CreateNameless(
    const std::filesystem::path& directory) {
  const bool is_in_memory = directory.empty();
  std::string name = "a fork's file in " + (is_in_memory ? "memory" : Quote(directory.native()));
  Fd fd(is_in_memory ? memfd_create("kvmcore-fork", MFD_CLOEXEC | MFD_ALLOW_SEALING)
                     : open(directory.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
  if (!fd) return ErrnoError("cannot create {}", name);
  return std::unique_ptr<PartialFile>(new PartialFile(std::move(fd), {}, std::move(name)));
}

PartialFile::~PartialFile() {
  if (!kept_ && !is_nameless()) unlink(path_.c_str());
}

absl::StatusOr<Fd> PartialFile::Duplicate() const { return DuplicateOf(fd(), name_); }

absl::Status PartialFile::Read(uint64_t offset, std::span<std::byte> bytes) const {
  return ReadAll(fd(), name_, offset, bytes);
}

absl::Status PartialFile::Write(uint64_t offset, std::span<const std::byte> bytes) const {
  return WriteAll(fd(), name_, offset, bytes);
}

absl::Status PartialFile::Resize(uint64_t size) const {
  if (ftruncate(fd(), static_cast<off_t>(size)) == 0) return absl::OkStatus();
  return ErrnoError("cannot write {}", name_);
}

absl::Status PartialFile::Sync() const {
  return fdatasync(fd()) == 0 ? absl::OkStatus() : ErrnoError("cannot write {}", name_);
}

absl::Status PartialFile::MoveTo(const std::filesystem::path& path) {
  if (rename(path_.c_str(), path.c_str()) != 0) return ErrnoError("cannot name {}", name_);
  path_ = path;
  return absl::OkStatus();
}

absl::Status PartialFile::SyncName() const {
  const Fd directory(open(path_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return directory && fsync(directory.get()) == 0 ? absl::OkStatus()
                                                  : ErrnoError("cannot name {}", name_);
}

}  // namespace kvmcore::snapshot
