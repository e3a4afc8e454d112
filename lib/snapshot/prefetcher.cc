#include "snapshot/prefetcher.h"

#include <algorithm>

namespace kvmcore::snapshot {

void Prefetcher::Add(Batch batch) {
  {
    const MutexLock lock(mutex_);
    if (cancelled_) return;
    waiting_.push_back(std::move(batch));
  }
  // With no thread to be had, the guest fetches for itself.
  workers_.Run({.work = [this] { FetchNext(); }}).IgnoreError();
}

void Prefetcher::AddChunks(std::span<const NeededChunk> chunks,
                           const std::function<void(std::span<const NeededChunk>)>& fetch) {
  constexpr size_t kChunksPerBatch = 16;
  while (!chunks.empty()) {
    const std::span<const NeededChunk> some =
        chunks.first(std::min(chunks.size(), kChunksPerBatch));
    Batch batch = {.extents = {},
                   .fetch = std::bind_front(fetch, std::vector(some.begin(), some.end()))};
    for (const NeededChunk& chunk : some) batch.extents.push_back(chunk.extent());
    Add(std::move(batch));
    chunks = chunks.subspan(some.size());
  }
}

void Prefetcher::Cancel() {
  const MutexLock lock(mutex_);
  cancelled_ = true;
  waiting_.clear();
}

void Prefetcher::FetchNext() {
  // The disk's lead grows by a batch at a time, so that the first does not wait for all the rest.
  constexpr size_t kMaxLead = 8;
  Batch batch;
  std::vector<Extent> to_advise;
  {
    const MutexLock lock(mutex_);
    if (waiting_.empty()) return;
    for (const size_t goal = std::min({advised_ + 2, kMaxLead, waiting_.size()});
         advised_ < goal;) {
      const std::vector<Extent>& extents = waiting_[advised_++].extents;
      to_advise.insert(to_advise.end(), extents.begin(), extents.end());
    }
    batch = std::move(waiting_.front());
    waiting_.pop_front();
    --advised_;
  }
  for (const Extent& extent : Coalesce(std::move(to_advise))) image_.Advise(extent);
  batch.fetch();
}

}  // namespace kvmcore::snapshot
