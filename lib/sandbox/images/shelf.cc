#include "sandbox/images/shelf.h"

#include <fcntl.h>
#include <sys/file.h>
#include <xxhash.h>

#include <absl/cleanup/cleanup.h>

#include "base/extent.h"
#include "base/file.h"
#include "base/user_cache.h"
#include "kvmcore/base/units.h"

namespace kvmcore::sandbox {
namespace {

namespace fs = std::filesystem;

std::string HexOf(XXH128_hash_t hash) {
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string DescribeStatus(const fs::path& path, const struct stat& info) {
  return fmt::format("{} {} {} {}.{} {}.{}", path.native(), info.st_ino, info.st_size,
                     info.st_mtim.tv_sec, info.st_mtim.tv_nsec, info.st_ctim.tv_sec,
                     info.st_ctim.tv_nsec);
}

absl::Status SyncAndMove(const fs::path& from, const fs::path& to) {
  const Fd file(open(from.c_str(), O_RDONLY | O_CLOEXEC));
  if (file && fsync(file.get()) == 0 && rename(from.c_str(), to.c_str()) == 0)
    return absl::OkStatus();
  return ErrnoError("cannot write {}", Quote(to.native()));
}

// Holes, and blocks of zeros, do not count, since file systems differ in where they leave those.
absl::StatusOr<XXH128_hash_t> HashOfImage(const fs::path& path) {
  constexpr uint64_t kBlock = 64_KiB;
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open("image", path));
  XXH128_hash_t hash = {.low64 = file.size(), .high64 = 0};
  std::vector<std::byte> bytes;
  for (const Extent& data : DataExtents(file.fd(), kBlock)) {
    for (uint64_t at = data.offset; at < std::min(data.end(), file.size()); at += kBlock) {
      bytes.resize(std::min(kBlock, file.size() - at));
      RETURN_IF_ERROR(file.Read(at, bytes));
      if (std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes)) continue;
      const std::array chain = {hash, XXH3_128bits_withSeed(bytes.data(), bytes.size(), at)};
      hash = XXH3_128bits(chain.data(), sizeof(chain));
    }
  }
  return hash;
}

}  // namespace

absl::StatusOr<Shelf> Shelf::Open(const fs::path& directory) {
  ASSIGN_OR_RETURN(fs::path path, MakeCacheDirectory(directory, "images", "images"));
  return Shelf(std::move(path));
}

absl::StatusOr<fs::path> Shelf::Provide(const std::string& name, Maker make, bool again) const {
  fs::path path = path_ / name;
  const auto is_there = [&] { return !again && access(path.c_str(), F_OK) == 0; };
  if (is_there()) return path;

  const Fd lock(open((path.native() + ".lock").c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!lock || TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) != 0) {
    return ErrnoError("cannot write in {}", Quote(path_.native()));
  }
  if (is_there()) return path;

  // Its name is always the same, so that what a kill leaves is removed by the next try.
  const fs::path work = path.native() + ".partial";
  std::error_code ignored;
  remove_all(work, ignored);
  if (mkdir(work.c_str(), 0700) != 0) return ErrnoError("cannot make {}", Quote(work.native()));
  const absl::Cleanup remove_work = [&] { remove_all(work, ignored); };
  RETURN_IF_ERROR(make(work / "draft"));
  RETURN_IF_ERROR(SyncAndMove(work / "draft", path));
  return path;
}

void Shelf::RemoveAbandonedDrafts() const {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_, ignored)) {
    const fs::path& work = entry.path();
    if (work.extension() != ".partial") continue;
    const Fd lock(open(fs::path(work).replace_extension(".lock").c_str(), O_RDONLY | O_CLOEXEC));
    if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) remove_all(work, ignored);
  }
}

absl::StatusOr<fs::path> Shelf::KeepImage(const fs::path& image, const char* extension) const {
  constexpr uint64_t kBillion = 1'000'000'000;
  ASSIGN_OR_RETURN(const XXH128_hash_t hash, HashOfImage(image));
  const timespec date = {.tv_sec = static_cast<time_t>(1 + hash.high64 % kBillion),
                         .tv_nsec = static_cast<int64_t>(hash.low64 % kBillion)};
  if (utimensat(AT_FDCWD, image.c_str(), std::array{date, date}.data(), 0) != 0) {
    return ErrnoError("cannot write {}", Quote(image.native()));
  }
  fs::path path = path_ / (HexOf(hash) + extension);
  if (access(path.c_str(), F_OK) != 0) RETURN_IF_ERROR(SyncAndMove(image, path));
  return path;
}

std::string NameFor(std::string_view description) {
  return HexOf(XXH3_128bits(description.data(), description.size()));
}

absl::StatusOr<std::string> DescribeFile(const fs::path& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return ErrnoError("cannot open {}", Quote(path.native()));
  return DescribeStatus(path, info);
}

absl::StatusOr<std::string> DescribeTree(const fs::path& path) {
  struct stat top{};
  if (stat(path.c_str(), &top) != 0) return ErrnoError("cannot open {}", Quote(path.native()));
  uint64_t sum = 0;  // It does not depend on the order.
  fs::path latest = path;
  std::error_code error;
  for (fs::recursive_directory_iterator item(path, error), end; !error && item != end;
       item.increment(error)) {
    latest = item->path();
    struct stat info{};
    if (lstat(latest.c_str(), &info) != 0)
      return ErrnoError("cannot read {}", Quote(latest.native()));
    const bool is_a_mount = S_ISDIR(info.st_mode) && info.st_dev != top.st_dev;
    if (is_a_mount) item.disable_recursion_pending();
    const std::string described = is_a_mount ? latest.native() : DescribeStatus(latest, info);
    sum += XXH3_64bits(described.data(), described.size());
  }
  if (error) return ErrnoStatus(error.value(), "cannot read " + Quote(latest.native()));
  return fmt::format("{} {}", DescribeStatus(path, top), sum);
}

absl::Status WriteFile(const fs::path& path, std::string_view bytes) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (!file) return ErrnoError("cannot create {}", Quote(path.native()));
  return WriteAll(file.get(), Quote(path.native()), 0, std::as_bytes(std::span(bytes)));
}

}  // namespace kvmcore::sandbox
