#include "store/disk_cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include <map>

#include <absl/strings/ascii.h>

#include "base/file.h"
#include "base/user_cache.h"
#include "snapshot/format.h"
#include "snapshot/partial_file.h"
#include "store/bytes.h"

namespace kvmcore::store {
namespace {

namespace fs = std::filesystem;

constexpr auto kFavourMark = ".kvmcore-favoured";

// The directory may hold other people's files too, even such as are named by a hash.
bool IsOfAGroup(const std::string& file) {
  const std::string digits = file.substr(0, DiskCache::kGroupDigits);
  return std::ranges::all_of(digits, absl::ascii_isxdigit) &&
         file.substr(digits.size()).starts_with(".kvmcore-");
}

}  // namespace

absl::StatusOr<DiskCache> DiskCache::Open(const StoreOptions& options) {
  ASSIGN_OR_RETURN(fs::path path,
                   MakeCacheDirectory(options.cache_directory, "", "the store's cache"));
  return DiskCache(std::move(path), options.cache_size);
}

absl::StatusOr<Fd> DiskCache::Hold(const std::string& file, bool create) const {
  const fs::path path = path_ / file;
  const int flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | (create ? O_CREAT : 0);
  while (true) {
    Fd fd(open(path.c_str(), flags, 0600));
    struct stat info{};
    if (!fd || TEMP_FAILURE_RETRY(flock(fd.get(), LOCK_SH)) != 0 || fstat(fd.get(), &info) != 0) {
      return ErrnoError("cannot open {} of the store's cache", Quote(path.native()));
    }
    if (info.st_uid != geteuid()) {
      return PermissionDenied("{} belongs to another user; give the store a cache of your own",
                              Quote(path.native()));
    }
    const bool was_evicted_meanwhile = info.st_nlink == 0;
    if (was_evicted_meanwhile) continue;
    if (create) futimens(fd.get(), nullptr);
    return fd;
  }
}

absl::Status DiskCache::Write(const std::string& file, uint64_t offset, std::string_view bytes,
                              bool replaces) const {
  ASSIGN_OR_RETURN(const snapshot::Id id, snapshot::NewId());
  const fs::path draft = path_ / (file + "." + snapshot::Hex(id));
  ASSIGN_OR_RETURN(const auto partial, snapshot::PartialFile::Create(draft));
  RETURN_IF_ERROR(partial->Write(offset, SpanOf(bytes)));
  if (!replaces && access((path_ / file).c_str(), F_OK) == 0) return absl::OkStatus();
  RETURN_IF_ERROR(partial->MoveTo(path_ / file));
  partial->Keep();
  return absl::OkStatus();
}

void DiskCache::Favour(const std::string& group) const {
  Hold(group + kFavourMark, /*create=*/true).IgnoreError();
}

DiskCache DiskCache::AsItIs() const {
  DiskCache copy = *this;
  copy.gives_room_ = false;
  return copy;
}

std::vector<DiskCache::Group> DiskCache::Scan() const {
  constexpr uint64_t kBlockSize = 512;
  std::map<std::string, Group> by_digits;
  std::error_code error;
  for (fs::directory_iterator item(path_, error), end; item != end; item.increment(error)) {
    const std::string file = item->path().filename();
    struct stat info{};
    if (!IsOfAGroup(file) || lstat(item->path().c_str(), &info) != 0) continue;
    Group& group = by_digits[file.substr(0, kGroupDigits)];
    group.files.push_back(item->path());
    group.bytes += info.st_blocks * kBlockSize;
    group.is_favoured |= file.ends_with(kFavourMark);
    group.last_used = std::max(group.last_used, ModificationTime(info));
  }
  std::vector<Group> groups;
  groups.reserve(by_digits.size());
  for (auto& [digits, group] : by_digits) groups.push_back(std::move(group));
  std::ranges::sort(
      groups, {}, [](const Group& group) { return std::pair(group.is_favoured, group.last_used); });
  return groups;
}

// In reverse order of name, which leaves a layer's chunks to the last. Until they are gone, nobody
// can begin to use the layer.
bool DiskCache::RemoveIfUnused(const Group& group) {
  std::vector<fs::path> files = group.files;
  std::ranges::sort(files, std::greater());
  std::vector<Fd> locks;
  for (const fs::path& path : files) {
    const Fd& file = locks.emplace_back(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!file || flock(file.get(), LOCK_EX | LOCK_NB) != 0) return false;
  }
  for (const fs::path& path : files) unlink(path.c_str());
  return true;
}

uint64_t DiskCache::HeldBytes() const {
  uint64_t bytes = 0;
  for (const Group& group : Scan()) bytes += group.bytes;
  return bytes;
}

uint64_t DiskCache::MakeRoom(uint64_t wanted) const {
  if (!gives_room_) return 0;
  const std::vector<Group> groups = Scan();
  uint64_t held = 0;
  for (const Group& group : groups) held += group.bytes;
  for (const Group& group : groups) {
    if (held + wanted <= size_) break;
    if (RemoveIfUnused(group)) held -= group.bytes;
  }
  return size_ - std::min(size_, held);
}

}  // namespace kvmcore::store
