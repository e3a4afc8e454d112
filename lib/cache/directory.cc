#include "cache/directory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <thread>

#include "base/bits.h"
#include "snapshot/working_set_file.h"

namespace kvmcore::cache {
namespace {

namespace fs = std::filesystem;

constexpr auto kEntryExtension = ".kvmcore-pages";

uint64_t DefaultSize(const struct statfs& tmpfs) {
  struct sysinfo host{};
  sysinfo(&host);
  const uint64_t quarter_of_memory = uint64_t{host.totalram} * host.mem_unit / 4;
  const uint64_t tmpfs_size = tmpfs.f_blocks * tmpfs.f_bsize;  // Zero if it has no limit.
  return tmpfs_size == 0 ? quarter_of_memory : std::min(quarter_of_memory, tmpfs_size / 2);
}

// Another user's file could say anything.
Fd OpenOwnFile(const fs::path& path) {
  Fd file(open(path.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat info{};
  const bool is_ours = fstat(file.get(), &info) == 0 && info.st_uid == geteuid();
  return is_ours && S_ISREG(info.st_mode) ? std::move(file) : Fd();
}

// Someone may have begun to use it since the scan.
bool RemoveIfUnused(const fs::path& path) {
  const Fd file = OpenOwnFile(path);
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0) return false;
  snapshot::RemoveWorkingSet(path);
  return unlink(path.c_str()) == 0;
}

// The entry may hold windows that only another child of its snapshot wants.
uint64_t Lacking(const Directory::Request& request, const Entry& entry) {
  const auto is_unclaimed = [&](uint64_t offset) { return !entry.IsClaimed(offset); };
  const uint64_t unclaimed = std::ranges::count_if(request.windows, is_unclaimed);
  const uint64_t spare = entry.quota() - std::min(entry.quota(), entry.claimed_windows());
  return unclaimed - std::min(unclaimed, spare);
}

}  // namespace

absl::StatusOr<Directory> Directory::Open(const CacheOptions& options) {
  const bool is_default = options.directory.empty();
  const fs::path path =
      is_default ? fs::path(fmt::format("/dev/shm/kvmcore-{}", geteuid())) : options.directory;
  const std::string name = "the page cache " + Quote(path.native());
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return ErrnoError("cannot make {}", name);

  struct stat info{};
  struct statfs tmpfs{};
  if (stat(path.c_str(), &info) != 0 || statfs(path.c_str(), &tmpfs) != 0) {
    return ErrnoError("cannot open {}", name);
  }
  if (!S_ISDIR(info.st_mode)) return InvalidArgument("{} is not a directory", name);
  if (is_default && info.st_uid != geteuid()) {
    return PermissionDenied("{} belongs to another user; choose another directory", name);
  }
  // userfaultfd serves no other kind of file.
  if (tmpfs.f_type != TMPFS_MAGIC) {
    return FailedPrecondition("{} is not on tmpfs; choose a place in memory, as in /dev/shm", name);
  }
  return Directory(path, options.size.value_or(DefaultSize(tmpfs)));
}

fs::path Directory::PathOf(const Origin& origin) const {
  const uint64_t checksum = snapshot::Checksum(BytesOf(origin));
  return path_ / fmt::format("{}-{:016x}{}", snapshot::Hex(origin.id), checksum, kEntryExtension);
}

fs::path Directory::WorkingSetPath(const Origin& origin) const {
  return snapshot::WorkingSetPath(PathOf(origin));
}

// A process that was stopped while it held the lock must not stop the others.
absl::StatusOr<Fd> Directory::Lock() const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  Fd directory(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) return ErrnoError("cannot open the page cache {}", Quote(path_.native()));
  while (flock(directory.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline) {
      return ErrnoError("cannot lock the page cache {}", Quote(path_.native()));
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return directory;
}

std::unique_ptr<Entry> Directory::OpenEntry(const Origin& origin) const {
  Fd file = OpenOwnFile(PathOf(origin));
  if (!file || flock(file.get(), LOCK_SH | LOCK_NB) != 0) return nullptr;
  struct stat info{};
  const bool was_removed_meanwhile = fstat(file.get(), &info) != 0 || info.st_nlink == 0;
  if (was_removed_meanwhile) return nullptr;
  absl::StatusOr<std::unique_ptr<Entry>> entry = Entry::Map(std::move(file));
  if (!entry.ok() || (*entry)->origin() != origin) return nullptr;
  return *std::move(entry);
}

absl::StatusOr<std::unique_ptr<Entry>> Directory::CreateEntry(const Origin& origin) const {
  const fs::path path = PathOf(origin);
  Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || flock(file.get(), LOCK_SH) != 0) {
    return ErrnoError("cannot make {}", Quote(path.native()));
  }
  RETURN_IF_ERROR(Entry::Format(file.get(), origin));
  return Entry::Map(std::move(file));
}

std::vector<Directory::Found> Directory::Scan() const {
  std::vector<Found> all;
  std::error_code error;
  for (fs::directory_iterator item(path_, error), end; item != end; item.increment(error)) {
    const fs::path& path = item->path();
    Fd file = path.extension() == kEntryExtension ? OpenOwnFile(path) : Fd();
    if (!file) continue;
    const bool in_use = flock(file.get(), LOCK_EX | LOCK_NB) != 0;
    absl::StatusOr<std::unique_ptr<Entry>> mapped = Entry::Map(std::move(file));
    if (absl::IsDataLoss(mapped.status())) RemoveIfUnused(path);  // A kill has left it unfinished.
    if (!mapped.ok()) continue;

    std::unique_ptr<Entry> entry = *std::move(mapped);
    if (!in_use && FileIdentity::Of(entry->memory_file()) != entry->origin().file) {
      entry.reset();
      RemoveIfUnused(path);
      continue;
    }
    if (!in_use) entry->set_quota(entry->claimed_windows());  // Nobody will fill the rest.
    all.push_back({.path = path,
                   .snapshot = {.id = snapshot::Hex(entry->origin().id),
                                .memory_file = entry->memory_file(),
                                .bytes = entry->held_bytes(),
                                .in_use = in_use},
                   .last_used = entry->last_used(),
                   .reserved_bytes = entry->record_size() + entry->quota() * kWindowSize});
  }
  std::ranges::sort(all, {}, &Found::last_used);
  return all;
}

uint64_t Directory::MakeRoom(uint64_t wanted) const {
  const std::vector<Found> all = Scan();
  uint64_t taken = 0;
  for (const Found& found : all) taken += found.reserved_bytes;
  for (const Found& found : all) {
    if (taken + wanted <= size_) break;
    if (RemoveIfUnused(found.path)) taken -= found.reserved_bytes;
  }
  return size_ - std::min(size_, taken);
}

uint64_t Directory::Wanted(const Request& request, const Entry& entry, Room room) const {
  if (room == Room::kNone) return 0;
  if (room != Room::kModest) return Lacking(request, entry);
  const uint64_t most = size_ / 4 / kWindowSize;
  return std::min(Lacking(request, entry), most - std::min(most, entry.quota()));
}

std::optional<Directory::Entries> Directory::UseAsTheyAre(std::span<const Request> requests,
                                                          Room room) const {
  Entries entries;
  uint64_t bytes = 0;
  for (const Request& request : requests) {
    std::unique_ptr<Entry> entry = OpenEntry(request.origin);
    if (!entry || Wanted(request, *entry, room) != 0) return std::nullopt;
    entry->NoteUse(request.memory_file);
    bytes += entry->quota() * kWindowSize;
    entries.push_back(std::move(entry));
  }
  if (bytes > size_) return std::nullopt;
  return entries;
}

absl::StatusOr<Directory::Entries> Directory::Use(std::span<const Request> requests,
                                                  Room room) const {
  if (size_ == 0) return FailedPrecondition("a page cache of size 0 holds nothing");
  RETURN_IF_ERROR(Entry::CheckFileSizeLimit(requests.back().origin));
  if (std::optional<Entries> ready = UseAsTheyAre(requests, room)) return *std::move(ready);

  ASSIGN_OR_RETURN(const Fd lock, Lock());
  MakeRoom(0);  // The size may have been lowered.
  // They are all in use before more is evicted, so that none makes room at the cost of another.
  Entries entries;
  uint64_t lacking = 0;
  for (const Request& request : requests) {
    std::unique_ptr<Entry> entry = OpenEntry(request.origin);
    if (!entry) {
      ASSIGN_OR_RETURN(entry, CreateEntry(request.origin));
    }
    entry->NoteUse(request.memory_file);
    lacking += Lacking(request, *entry);
    entries.push_back(std::move(entry));
  }
  if (room == Room::kNone) return entries;

  const uint64_t to_evict_for = room == Room::kByEvicting ? lacking * kWindowSize : 0;
  uint64_t free_windows = MakeRoom(to_evict_for) / kWindowSize;
  for (size_t i = 0; i < entries.size(); ++i) {
    const uint64_t granted = std::min(free_windows, Wanted(requests[i], *entries[i], room));
    entries[i]->set_quota(entries[i]->quota() + granted);
    free_windows -= granted;
  }
  return entries;
}

absl::StatusOr<CacheContents> Directory::List() const {
  ASSIGN_OR_RETURN(const Fd lock, Lock());
  CacheContents contents = {.directory = path_, .size = size_, .snapshots = {}};
  for (const Found& found : Scan()) contents.snapshots.push_back(found.snapshot);
  std::ranges::reverse(contents.snapshots);
  return contents;
}

absl::Status Directory::DropUnused() const {
  ASSIGN_OR_RETURN(const Fd lock, Lock());
  for (const Found& found : Scan()) RemoveIfUnused(found.path);
  return absl::OkStatus();
}

}  // namespace kvmcore::cache
