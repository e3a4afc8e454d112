// The cache's directory, which has a file for each entry. It keeps them within the cache's size.
// Thread-compatible.
//
// There is no daemon and no index. Whoever uses an entry holds a shared lock on its file, and
// whoever makes or removes one, or changes a quota, holds the lock on the directory.
#pragma once

#include "cache/entry.h"
#include "kvmcore/cache/cache.h"

namespace kvmcore::cache {

// How far someone may go to get room.
enum class Room : uint8_t {
  kNone,
  kIfFree,      // As for a save, which fills only the newest layer.
  kModest,      // As for a disk, of which little may be read: what is free, up to a quarter of all.
  kByEvicting,  // Entries that nobody is using go, the least recently used first.
};

class Directory {
 public:
  struct Request {
    Origin origin;
    std::filesystem::path memory_file;
    std::vector<uint64_t> windows;  // The offsets of those that are wanted.
  };
  using Entries = std::vector<std::unique_ptr<Entry>>;

  static absl::StatusOr<Directory> Open(const CacheOptions& options);

  // Returns an entry for each request, with as much of a quota as there is room for.
  absl::StatusOr<Entries> Use(std::span<const Request> requests, Room room) const;
  absl::StatusOr<CacheContents> List() const;
  absl::Status DropUnused() const;

  // A place for the working set of a snapshot whose own directory is read-only.
  std::filesystem::path WorkingSetPath(const Origin& origin) const;

 private:
  // An entry as a scan finds it.
  struct Found {
    std::filesystem::path path;
    CachedSnapshot snapshot;
    int64_t last_used;
    uint64_t reserved_bytes;  // What it holds, or will when its users have filled it.
  };

  Directory(std::filesystem::path path, uint64_t size) : path_(std::move(path)), size_(size) {}

  std::filesystem::path PathOf(const Origin& origin) const;
  // Null unless it is there and sound.
  std::unique_ptr<Entry> OpenEntry(const Origin& origin) const;
  // How many windows the entry's quota should grow by.
  uint64_t Wanted(const Request& request, const Entry& entry, Room room) const;
  // Nothing unless they are all there, and need no change.
  std::optional<Entries> UseAsTheyAre(std::span<const Request> requests, Room room) const;

  // The rest are for the holder of the lock.
  absl::StatusOr<Fd> Lock() const;
  absl::StatusOr<std::unique_ptr<Entry>> CreateEntry(const Origin& origin) const;
  // Of the entries that nobody uses, it removes those whose snapshot is gone, and takes from the
  // others the quota that they have not used. The least recently used comes first.
  std::vector<Found> Scan() const;
  // Returns the bytes that are free, which may be fewer than are `wanted`.
  uint64_t MakeRoom(uint64_t wanted) const;

  std::filesystem::path path_;
  uint64_t size_;
};

}  // namespace kvmcore::cache
