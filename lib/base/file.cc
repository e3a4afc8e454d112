#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <absl/strings/numbers.h>

#include "base/status.h"
#include "kvmcore/base/units.h"

namespace kvmcore {

absl::Status ReadAll(int fd, std::string_view name, uint64_t offset, std::span<std::byte> buffer) {
  for (size_t done = 0; done < buffer.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pread(fd, &buffer[done], buffer.size() - done, static_cast<off_t>(offset + done)));
    if (count < 0) return ErrnoError("cannot read {}", name);
    if (count == 0) return DataLoss("{} shrank while it was open", name);
    done += count;
  }
  return absl::OkStatus();
}

absl::Status WriteAll(int fd, std::string_view name, uint64_t offset,
                      std::span<const std::byte> buffer) {
  for (size_t done = 0; done < buffer.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pwrite(fd, &buffer[done], buffer.size() - done, static_cast<off_t>(offset + done)));
    if (count < 0) return ErrnoError("cannot write {}", name);
    done += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<Fd> DuplicateOf(int fd, std::string_view name) {
  Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!copy) return ErrnoError("cannot open {} again", name);
  return copy;
}

std::string PathOfDescriptor(int fd) { return fmt::format("/proc/thread-self/fd/{}", fd); }

std::optional<int> DescriptorOfPath(const std::filesystem::path& path) {
  int fd = -1;
  if (absl::SimpleAtoi(path.filename().native(), &fd) && path == PathOfDescriptor(fd)) return fd;
  return std::nullopt;
}

Fd OpenPathOrDescriptor(const std::filesystem::path& path, int flags) {
  Fd opened(open(path.c_str(), flags, 0600));
  if (opened || errno != EACCES) return opened;

  const std::optional<int> held = DescriptorOfPath(path);
  if (!held) return opened;
  const int access = fcntl(*held, F_GETFL) & O_ACCMODE;
  const bool suffices = access == O_RDWR || access == (flags & O_ACCMODE);
  return suffices ? Fd(fcntl(*held, F_DUPFD_CLOEXEC, 0)) : Fd();
}

absl::StatusOr<InputFile> InputFile::Open(std::string_view role,
                                          const std::filesystem::path& path) {
  std::string name = fmt::format("{} {}", role, Quote(path.native()));
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  Fd fd = OpenPathOrDescriptor(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (!fd) return ErrnoError("cannot open {}", name);
  return Adopt(std::move(fd), std::move(name));
}

absl::StatusOr<InputFile> InputFile::Adopt(Fd fd, std::string name) {
  struct stat info{};
  if (fstat(fd.get(), &info) != 0) return ErrnoError("cannot open {}", name);
  if (!S_ISREG(info.st_mode)) return InvalidArgument("{} is not a regular file", name);
  if (info.st_size == 0) return InvalidArgument("{} is empty", name);
  return InputFile(std::move(fd), std::move(name), info.st_size);
}

absl::Status InputFile::CheckHolds(uint64_t offset, uint64_t size) const {
  if (offset <= size_ && size <= size_ - offset) return absl::OkStatus();
  return InvalidArgument("{} is truncated: it has {} bytes, but should have {} from offset {}",
                         name_, size_, size, offset);
}

absl::Status InputFile::CheckNotShrunk() const {
  struct stat info{};
  if (fstat(fd(), &info) != 0 || std::cmp_greater_equal(info.st_size, size_)) {
    return absl::OkStatus();
  }
  return DataLoss("{} was truncated from {} to {} bytes while it was in use", name_, size_,
                  info.st_size);
}

absl::Status InputFile::Read(uint64_t offset, std::span<std::byte> buffer) const {
  RETURN_IF_ERROR(CheckHolds(offset, buffer.size()));
  return ReadAll(fd(), name_, offset, buffer);
}

absl::StatusOr<std::string> ReadWholeFile(const char* role, const std::filesystem::path& path,
                                          uint64_t max_size) {
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(role, path));
  if (file.size() > max_size) return OutOfRange("{} is over {}", file.name(), FormatSize(max_size));
  std::string bytes(file.size(), '\0');
  RETURN_IF_ERROR(file.Read(0, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

}  // namespace kvmcore
