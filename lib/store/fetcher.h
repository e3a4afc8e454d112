// Decides which of a snapshot's chunks to fetch, and when. Thread-safe.
//
// Spans that may be needed wait in a queue for one of a few threads. A reader never waits in it: it
// fetches for itself the span that it needs, or its one chunk if nobody had foreseen that.
#pragma once

#include "base/worker_pool.h"
#include "store/downloader.h"
#include "store/layout.h"
#include "store/streams.h"

namespace kvmcore::store {

class Fetcher {
 public:
  // The last two outlive this, and `stop`, which also cancels `store`, is requested before its end.
  Fetcher(const PatientStore& store, std::stop_token stop, const Manifest& manifest,
          KeptChunks& kept);

  absl::Status Read(ChunkRef ref, std::span<std::byte> stored);
  // Neither of these waits.
  void Want(std::vector<ChunkRef> chunks) { Queue(std::move(chunks), Urgency::kSoon); }
  void WantWorkingSet();

 private:
  enum class Urgency : uint8_t { kSoon, kWhenIdle };
  enum class Stage : uint8_t { kQueued, kBegun, kEnded };

  struct Job {
    Span span;
    Urgency urgency;
    Stage stage = Stage::kQueued;
    absl::Status result = {};
  };

  std::shared_ptr<Job>& JobOf(ChunkRef ref) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Queue(std::vector<ChunkRef> chunks, Urgency urgency, uint64_t first_size = kMaxSpanSize);
  // Returns the chunk's job, if it has one.
  std::shared_ptr<Job> LookAheadOf(ChunkRef ref);
  void WantAllMemory();

  void StartWorkers();
  std::shared_ptr<Job> TakeNextOrRetire();
  void Do(Job& job);
  absl::Status DoOrAwait(Job& job);

  const std::stop_token stop_;
  const Manifest& manifest_;
  KeptChunks& kept_;
  const Downloader downloader_;

  Mutex mutex_;
  Condition job_ended_;
  // By layer and index, for the chunks that are queued or on their way.
  std::vector<std::vector<std::shared_ptr<Job>>> jobs_ ABSL_GUARDED_BY(mutex_);
  std::array<std::deque<std::shared_ptr<Job>>, 2> queues_ ABSL_GUARDED_BY(mutex_);  // By urgency.
  Streams streams_ ABSL_GUARDED_BY(mutex_);
  size_t surprises_left_ ABSL_GUARDED_BY(mutex_);
  size_t workers_ ABSL_GUARDED_BY(mutex_) = 0;
  WorkerPool pool_{kConnections};
};

}  // namespace kvmcore::store
