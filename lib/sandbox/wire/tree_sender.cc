#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <memory>

#include <climits>

#include "sandbox/wire/tree.h"

namespace kvmcore::wire {
namespace {

class TreeSender {
 public:
  explicit TreeSender(Line& line) : line_(line) {}

  void SendTop(const std::string& path) {
    struct stat info{};
    if (stat(path.c_str(), &info) != 0) ThrowErrno("cannot read '" + path + "'");
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)) {
      throw Error(EINVAL, "'" + path + "' is neither a file nor a directory");
    }
    Send(Open(AT_FDCWD, path, path, 0), "", path, 0);
  }

 private:
  static Fd Open(int parent, const std::string& name, const std::string& path, int flags) {
    Fd opened(openat(parent, name.c_str(), flags | O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (!opened) ThrowErrno("cannot read '" + path + "'");
    return opened;
  }

  void Send(const Fd& opened, const std::string& name, const std::string& path, size_t depth) {
    struct stat info{};
    if (fstat(opened.get(), &info) != 0) ThrowErrno("cannot read '" + path + "'");
    Fields entry;
    entry.Add("name", name).Add("mode", info.st_mode & ACCESSPERMS);
    entry.Add("seconds", info.st_mtim.tv_sec).Add("nanoseconds", info.st_mtim.tv_nsec);
    if (S_ISDIR(info.st_mode)) {
      line_.Send(Kind::kDirectory, entry);
      SendChildren(opened, path, depth + 1);
    } else {
      line_.Send(Kind::kFile, entry);
      SendContents(opened, path);
    }
    line_.Send(Kind::kEnd);
  }

  // To its end, since a file in /proc has no size.
  void SendContents(const Fd& file, const std::string& path) {
    while (true) {
      const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), buffer_.data(), buffer_.size()));
      if (count < 0) ThrowErrno("cannot read '" + path + "'");
      if (count == 0) return;
      line_.Send(Kind::kData, std::string_view(buffer_).substr(0, count));
    }
  }

  static std::vector<std::string> NamesIn(const Fd& directory, const std::string& path) {
    const auto close_it = [](DIR* open) { closedir(open); };
    const int copy = fcntl(directory.get(), F_DUPFD_CLOEXEC, 0);
    const std::unique_ptr<DIR, decltype(close_it)> stream(copy < 0 ? nullptr : fdopendir(copy));
    std::vector<std::string> names;
    while (stream) {
      errno = 0;
      const dirent* child = readdir(stream.get());
      if (child == nullptr) break;
      const std::string_view name = child->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) ThrowErrno("cannot list '" + path + "'");
    return names;
  }

  void SendChildren(const Fd& directory, const std::string& path, size_t depth) {
    if (depth > kMaxTreeDepth) throw Error(ELOOP, "a copy goes at most 256 directories deep");
    for (const std::string& name : NamesIn(directory, path)) {
      const std::string child = std::string(path).append("/").append(name);
      struct stat info{};
      if (fstatat(directory.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) {
        ThrowErrno("cannot read '" + child + "'");
      }
      if (S_ISLNK(info.st_mode)) SendLink(directory, name, child);
      if (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)) {
        Send(Open(directory.get(), name, child, O_NOFOLLOW), name, child, depth);
      }
    }
  }

  void SendLink(const Fd& directory, const std::string& name, const std::string& path) {
    const ssize_t size = readlinkat(directory.get(), name.c_str(), buffer_.data(), PATH_MAX);
    if (size < 0) ThrowErrno("cannot read '" + path + "'");
    line_.Send(Kind::kLink, Fields().Add("name", name).Add("target", buffer_.substr(0, size)));
  }

  Line& line_;
  std::string buffer_ = std::string(kDataSize, '\0');
};

}  // namespace

void SendTree(Line& line, const std::string& path) { TreeSender(line).SendTop(path); }

std::string TopNameOf(const std::string& source) {
  const std::string trimmed = source.substr(0, source.find_last_not_of('/') + 1);
  const std::string name = trimmed.substr(trimmed.rfind('/') + 1);
  return name == "." || name == ".." ? "" : name;
}

}  // namespace kvmcore::wire
