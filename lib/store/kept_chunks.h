// Where a snapshot's fetched chunks go: to the cache on disk, or when that has no room, to a little
// memory from which the oldest are dropped. Thread-safe.
#pragma once

#include <deque>
#include <map>

#include "base/mutex.h"
#include "store/local_layer.h"

namespace kvmcore::store {

class KeptChunks {
 public:
  // All three outlive this.
  KeptChunks(const Manifest& manifest, const DiskCache& cache, std::span<const LocalLayer> layers);

  bool Read(ChunkRef ref, std::span<std::byte> stored);
  bool SeemsToHave(ChunkRef ref) const;
  void Put(ChunkRef ref, std::string_view stored);

  // As a `ChunkFile`'s.
  bool Claim(ChunkRef ref) const { return layers_[ref.layer].chunks().Claim(SlotOf(ref)); }
  void Release(ChunkRef ref) const { layers_[ref.layer].chunks().Release(SlotOf(ref)); }

  // Why the latest chunk that went to memory did so. OK if none has.
  absl::Status overflow() const;
  // Whether fetching further ahead would only push out what has yet to be read.
  bool is_backed_up() const;

 private:
  using Clock = std::chrono::steady_clock;

  // Room is asked for in slices, since that means looking at every file of the cache.
  static constexpr uint64_t kSlice = 64_MiB;
  static constexpr uint64_t kMaxInMemory = 128_MiB;

  struct InMemory {
    std::string stored;
    bool was_read = false;
  };

  uint64_t SlotOf(ChunkRef ref) const { return slots_[ref.layer][ref.index]; }
  absl::Status TakeRoom(uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(writing_);
  void PutInMemory(ChunkRef ref, std::string_view stored, absl::Status why);

  const Manifest& manifest_;
  const DiskCache& cache_;
  const std::span<const LocalLayer> layers_;
  std::vector<std::vector<uint64_t>> slots_;

  // The kernel takes one write to a file at a time too, but has the others spin.
  Mutex writing_;
  uint64_t room_ ABSL_GUARDED_BY(writing_) = 0;
  Clock::time_point next_asking_ ABSL_GUARDED_BY(writing_);

  mutable Mutex mutex_;
  std::map<ChunkRef, InMemory> in_memory_ ABSL_GUARDED_BY(mutex_);
  std::deque<ChunkRef> oldest_first_ ABSL_GUARDED_BY(mutex_);
  uint64_t memory_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t unread_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status overflow_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::store
