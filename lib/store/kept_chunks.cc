#include "store/kept_chunks.h"

#include "base/bits.h"
#include "store/bytes.h"

namespace kvmcore::store {

KeptChunks::KeptChunks(const Manifest& manifest, const DiskCache& cache,
                       std::span<const LocalLayer> layers)
    : manifest_(manifest), cache_(cache), layers_(layers) {
  std::ranges::transform(manifest.layers, std::back_inserter(slots_), SlotsOf);
}

bool KeptChunks::Read(ChunkRef ref, std::span<std::byte> stored) {
  if (layers_[ref.layer].chunks().Read(SlotOf(ref), stored)) return true;
  const MutexLock lock(mutex_);
  const auto found = in_memory_.find(ref);
  if (found == in_memory_.end()) return false;
  std::ranges::copy(SpanOf(found->second.stored), stored.begin());
  if (!std::exchange(found->second.was_read, true)) unread_bytes_ -= stored.size();
  return true;
}

bool KeptChunks::SeemsToHave(ChunkRef ref) const {
  if (layers_[ref.layer].chunks().SeemsToHave({SlotOf(ref), manifest_[ref].size})) return true;
  const MutexLock lock(mutex_);
  return in_memory_.contains(ref);
}

absl::Status KeptChunks::TakeRoom(uint64_t bytes) {
  if (room_ < bytes && Clock::now() >= next_asking_) {
    room_ = std::min(cache_.MakeRoom(std::min(kSlice, cache_.size() / 8)), kSlice);
    if (room_ < bytes) next_asking_ = Clock::now() + std::chrono::seconds(1);
  }
  if (room_ < bytes) {
    return ResourceExhausted("the store's cache of {} is full; raise its size",
                             FormatSize(cache_.size()));
  }
  room_ -= bytes;
  return absl::OkStatus();
}

void KeptChunks::Put(ChunkRef ref, std::string_view stored) {
  const Extent blocks = Widen({SlotOf(ref), ChunkFile::SlotSize(stored.size())}, kFrameSize);
  const MutexLock lock(writing_);
  absl::Status written = TakeRoom(blocks.size);
  if (written.ok()) written = layers_[ref.layer].chunks().Write(SlotOf(ref), SpanOf(stored));
  if (!written.ok()) PutInMemory(ref, stored, std::move(written));
}

void KeptChunks::PutInMemory(ChunkRef ref, std::string_view stored, absl::Status why) {
  const MutexLock lock(mutex_);
  overflow_ = std::move(why);
  if (!in_memory_.try_emplace(ref, InMemory{.stored = std::string(stored)}).second) return;
  oldest_first_.push_back(ref);
  memory_bytes_ += stored.size();
  unread_bytes_ += stored.size();
  for (; memory_bytes_ > kMaxInMemory; oldest_first_.pop_front()) {
    const InMemory dropped = std::move(in_memory_.extract(oldest_first_.front()).mapped());
    memory_bytes_ -= dropped.stored.size();
    if (!dropped.was_read) unread_bytes_ -= dropped.stored.size();
  }
}

absl::Status KeptChunks::overflow() const {
  const MutexLock lock(mutex_);
  return overflow_;
}

bool KeptChunks::is_backed_up() const {
  const MutexLock lock(mutex_);
  return unread_bytes_ > kMaxInMemory / 2;
}

}  // namespace kvmcore::store
