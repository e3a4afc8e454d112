#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <algorithm>
#include <tuple>

#include <climits>

#include "sandbox/wire/failure.h"
#include "sandbox/wire/tree.h"

namespace kvmcore::wire {
namespace {

// A name in an open directory. `path` is for messages.
struct Place {
  int directory;
  std::string name;
  std::string path;
};

[[noreturn]] void ThrowCannotWrite(const Place& place) {
  const int number = errno;
  std::string path = place.path;  // Some of it is the sender's.
  std::ranges::replace_if(path, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  throw Error(number, "cannot write '" + path + "': " + std::strerror(number));
}

// A name beside the place's, which is removed unless it is given that.
class DraftName {
 public:
  explicit DraftName(const Place& place) : place_(place) {
    uint64_t number = 0;
    if (getrandom(&number, sizeof(number), GRND_INSECURE) < 0) ThrowCannotWrite(place);
    name_ = ".kvmcore-" + std::to_string(number) + ".partial";
  }
  DraftName(const DraftName&) = delete;
  DraftName& operator=(const DraftName&) = delete;
  ~DraftName() {
    if (!name_.empty()) unlinkat(place_.directory, name(), 0);
  }

  const char* name() const { return name_.c_str(); }
  void Commit() {
    if (renameat(place_.directory, name(), place_.directory, place_.name.c_str()) != 0) {
      ThrowCannotWrite(place_);
    }
    name_.clear();
  }

 private:
  const Place& place_;
  std::string name_;
};

// Whatever the umask leaves, other users get no right to write.
mode_t ModeOf(const Fields& entry) {
  return entry.Number("mode").value_or(0) & ACCESSPERMS & ~(S_IWGRP | S_IWOTH);
}

class TreeReceiver {
 public:
  TreeReceiver(Line& line, const TreeTarget& target) : line_(line), target_(target) {}

  void ReceiveTop() {
    const Frame top = Next();
    const bool is_a_directory = top.kind == Kind::kDirectory;
    if (!is_a_directory && top.kind != Kind::kFile) ThrowBadMessage();

    Place place = {.directory = AT_FDCWD, .name = target_.top_name, .path = target_.path};
    const std::string parent = ChooseParent(place, is_a_directory);
    const Fd opened(open(parent.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!opened) ThrowCannotWrite(place);
    place.directory = opened.get();
    Receive(top, place, 0);
  }

 private:
  // Also sets the top's name.
  std::string ChooseParent(Place& place, bool is_a_directory) const {
    const std::string& path = target_.path;
    struct stat info{};
    const bool exists = lstat(path.c_str(), &info) == 0;
    if (exists && S_ISDIR(info.st_mode)) {
      if (place.name.empty()) place.name = ".";
      place.path += (path.ends_with('/') ? "" : "/") + place.name;
      return path;
    }
    // An earlier copy may have made it.
    if (exists && S_ISLNK(info.st_mode)) {
      throw Error(EINVAL, "'" + path + "' is a link; name what it points to, or add a slash");
    }
    if (exists && !S_ISREG(info.st_mode)) {
      throw Error(EINVAL, "'" + path + "' is neither a file nor a directory");
    }
    place.name = TopNameOf(path);
    if (place.name.empty() || (path.ends_with('/') && !is_a_directory)) {
      throw Error(ENOENT, "there is no directory '" + path + "'");
    }
    const std::string parent = path.substr(0, path.rfind(place.name));
    return parent.empty() ? "." : parent;
  }

  Frame Next() { return ThrowIfFailed(line_.Receive()); }

  void Count(uint64_t bytes) {
    bytes_ += bytes;
    if (bytes_ <= target_.max_bytes) return;
    throw Error(EFBIG,
                "the copy is over its limit of " + std::to_string(target_.max_bytes) + " bytes");
  }

  void Receive(const Frame& frame, const Place& place, size_t depth) {
    if (++entries_ > kMaxTreeEntries) throw Error(EFBIG, "a copy has at most 10 million files");
    if (frame.kind == Kind::kFile) {
      ReceiveFile(frame.fields(), place);
    } else if (frame.kind == Kind::kDirectory) {
      ReceiveDirectory(frame.fields(), place, depth + 1);
    } else if (frame.kind == Kind::kLink) {
      MakeLink(frame.fields().Text("target"), place);
    } else {
      ThrowBadMessage();
    }
  }

  // A file system that cannot keep these still gets the data.
  void SetAttributes(const Fd& file, const Fields& entry) const {
    std::ignore = fchown(file.get(), target_.owner, target_.group);

    const timespec time = {.tv_sec = entry.Number("seconds").value_or(0),
                           .tv_nsec = entry.Number("nanoseconds").value_or(0)};
    futimens(file.get(), std::array{time, time}.data());
  }

  void ReceiveFile(const Fields& entry, const Place& place) {
    DraftName draft(place);
    const Fd file(openat(place.directory, draft.name(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         ModeOf(entry)));
    if (!file) ThrowCannotWrite(place);
    for (Frame frame = Next(); frame.kind != Kind::kEnd; frame = Next()) {
      if (frame.kind != Kind::kData || frame.body.empty()) ThrowBadMessage();
      Count(frame.body.size());
      for (std::string_view rest = frame.body; !rest.empty();) {
        const ssize_t count = TEMP_FAILURE_RETRY(write(file.get(), rest.data(), rest.size()));
        if (count < 0) ThrowCannotWrite(place);
        rest.remove_prefix(count);
      }
    }
    SetAttributes(file, entry);
    if (target_.file_mode && fchmod(file.get(), *target_.file_mode & ACCESSPERMS) != 0) {
      ThrowCannotWrite(place);
    }
    draft.Commit();
  }

  void MakeLink(const std::string& link_target, const Place& place) const {
    DraftName draft(place);
    if (symlinkat(link_target.c_str(), place.directory, draft.name()) != 0) ThrowCannotWrite(place);
    std::ignore =
        fchownat(place.directory, draft.name(), target_.owner, target_.group, AT_SYMLINK_NOFOLLOW);
    draft.Commit();
  }

  // One that exists is added to, and keeps its own attributes.
  void ReceiveDirectory(const Fields& entry, const Place& place, size_t depth) {
    if (depth > kMaxTreeDepth) throw Error(ELOOP, "a copy goes at most 256 directories deep");
    const bool is_new = mkdirat(place.directory, place.name.c_str(), ModeOf(entry) | S_IRWXU) == 0;
    if (!is_new && errno != EEXIST) ThrowCannotWrite(place);
    const Fd directory(openat(place.directory, place.name.c_str(),
                              O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!directory) ThrowCannotWrite(place);

    for (Frame frame = Next(); frame.kind != Kind::kEnd; frame = Next()) {
      const std::string name = frame.fields().Text("name");
      const bool is_one_component = name.find('/') == std::string::npos && !TopNameOf(name).empty();
      if (!is_one_component || name.size() > NAME_MAX) ThrowBadMessage();
      Count(kCostOfAnEntry);
      Receive(frame, {.directory = directory.get(), .name = name, .path = place.path + "/" + name},
              depth);
    }
    struct stat made{};
    if (!is_new || fstat(directory.get(), &made) != 0) return;
    fchmod(directory.get(), made.st_mode & ModeOf(entry));
    SetAttributes(directory, entry);
  }

  Line& line_;
  const TreeTarget& target_;
  uint64_t entries_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace

void ReceiveTree(Line& line, const TreeTarget& target) { TreeReceiver(line, target).ReceiveTop(); }

}  // namespace kvmcore::wire
