// One snapshot's file in the cache: a record of what it holds, and then a sparse copy of the
// memory. Any number of processes fill and read it at once, with no lock. Thread-safe.
//
// Invariants:
// (1) A chunk is marked in the record only after all of its bytes are in the file. So a writer that
//     is killed leaves nothing wrong.
// (2) Only the record tells what is there. A dying process may leave pages of zeros in the holes.
// (3) Every writer of a chunk writes the same bytes, so a reader is not disturbed by a late one.
// (4) Nothing is ever taken out. The file goes as a whole, once nobody holds its shared lock.
// (5) Room is counted in windows. No more of them are claimed than the quota, and only a claimed
//     window is written.
#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>

#include <climits>

#include "base/mapping.h"
#include "kvmcore/base/fd.h"
#include "snapshot/chunked_image.h"

namespace kvmcore::cache {

// Tells one file from any other, and from itself once it has been changed. A snapshot's own id
// would not do, since its author can choose that.
struct FileIdentity {
  static std::optional<FileIdentity> Of(int fd);
  static std::optional<FileIdentity> Of(const std::filesystem::path& path);
  bool operator==(const FileIdentity&) const = default;

  uint64_t device;
  uint64_t inode;
  uint64_t size;
  int64_t changed;  // In nanoseconds.
};

// What an entry is a copy of: the memory as one file of a chain and its parents have it.
struct Origin {
  bool operator==(const Origin&) const = default;

  snapshot::Id id;
  FileIdentity file;
  uint64_t parents;  // A checksum of the parent's origin, or zero.
  uint64_t memory_size;
};

class Entry {
 public:
  // Fails if writing to such an entry would kill this process.
  static absl::Status CheckFileSizeLimit(const Origin& origin);
  // Makes an empty file into an entry that holds nothing.
  static absl::Status Format(int fd, const Origin& origin);
  static absl::StatusOr<std::unique_ptr<Entry>> Map(Fd file);
  // A fork's file has all that it ever will, so its record is only in this process.
  static absl::StatusOr<std::unique_ptr<Entry>> OfAForksFile(Fd file, uint64_t memory_size);

  const Origin& origin() const { return header().origin; }
  std::filesystem::path memory_file() const;
  int64_t last_used() const { return Atomic(header().last_used); }
  void NoteUse(const std::filesystem::path& memory_file);

  uint64_t claimed_windows() const { return Atomic(header().claimed); }
  uint64_t quota() const { return Atomic(header().quota); }
  void set_quota(uint64_t windows) { Atomic(header().quota) = windows; }
  uint64_t record_size() const { return record_.size(); }
  uint64_t held_bytes() const;  // Of the chunks that it has.

  // Every `offset` counts from the start of the memory.
  bool HasChunk(uint64_t offset) const;
  bool HasWindow(uint64_t offset) const;
  bool IsClaimed(uint64_t offset) const;
  // False if the window is not claimed yet, and the quota is used up.
  bool Claim(uint64_t offset);
  // For a claimed window. False if the tmpfs is full.
  bool PutChunk(uint64_t offset, snapshot::ChunkBuffer bytes);
  // Tries to make a huge page of a window that has some chunk. A guest can then map it in one
  // fault.
  void MakeHuge(uint64_t offset);
  // Whether that has been done, or is of no use to try again.
  bool IsPastMakingHuge(uint64_t offset) const;

  int fd() const { return file_.get(); }
  uint64_t PlaceOf(uint64_t offset) const { return data_start_ + offset; }

 private:
  struct Header {
    snapshot::Magic magic;  // It is written last.
    Origin origin;
    uint64_t quota;
    uint64_t claimed;
    int64_t last_used;
    std::array<char, PATH_MAX> memory_file;
  };

  template <typename T>
  static std::atomic_ref<T> Atomic(T& shared) {
    return std::atomic_ref(shared);
  }
  static uint64_t RecordSize(uint64_t memory_size);
  static uint64_t DataStart(uint64_t memory_size);

  Entry(Fd file, Mapping record, uint64_t memory_size, uint64_t data_start)
      : file_(std::move(file)),
        record_(std::move(record)),
        memory_size_(memory_size),
        data_start_(data_start) {}

  Header& header() const { return *reinterpret_cast<Header*>(record_.data()); }
  // The header is followed by a word for each window: a bit for each chunk, and two more.
  std::atomic_ref<uint64_t> WordOf(uint64_t offset) const;

  const Fd file_;
  const Mapping record_;
  const uint64_t memory_size_;
  const uint64_t data_start_;
};

}  // namespace kvmcore::cache
