// The directory in which a host keeps what it has fetched from stores. It has no daemon, and no
// stored format: anything in it may be removed. Thread-safe.
//
// Its files come in groups, whose names begin with the same 32 hexadecimal digits and a dot.
// Whoever uses a group holds a shared lock on one of its files, and only a group with no lock is
// evicted.
#pragma once

#include <filesystem>
#include <vector>

#include "kvmcore/base/fd.h"
#include "kvmcore/store/snapshot_store.h"

namespace kvmcore::store {

class DiskCache {
 public:
  static constexpr size_t kGroupDigits = 32;

  static absl::StatusOr<DiskCache> Open(const StoreOptions& options);

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  // Opens a file for reading and writing, and keeps its group for as long as that stays open. Only
  // with `create` is a missing one made, and its group counted as just used.
  absl::StatusOr<Fd> Hold(const std::string& file, bool create) const;
  // The file appears whole. Unless it `replaces`, one that someone else has just made stays.
  absl::Status Write(const std::string& file, uint64_t offset, std::string_view bytes,
                     bool replaces) const;

  // Counts the group as just used, and has it evicted only after all that are not favoured.
  void Favour(const std::string& group) const;
  // The same cache, but it gives no room, and so evicts nothing.
  DiskCache AsItIs() const;

  uint64_t HeldBytes() const;
  // Evicts the least recently used until so much is free, if it can. Returns how much is.
  uint64_t MakeRoom(uint64_t wanted) const;

 private:
  struct Group {
    std::vector<std::filesystem::path> files;
    uint64_t bytes = 0;
    bool is_favoured = false;
    int64_t last_used = 0;
  };

  DiskCache(std::filesystem::path path, uint64_t size) : path_(std::move(path)), size_(size) {}

  std::vector<Group> Scan() const;
  static bool RemoveIfUnused(const Group& group);

  std::filesystem::path path_;
  uint64_t size_;
  bool gives_room_ = true;
};

}  // namespace kvmcore::store
