// Fetches parts of an image ahead of a guest, on threads that exist only while there is work. It
// has the disk start on each part well before a thread gets to it. Thread-safe.
#pragma once

#include <deque>
#include <functional>

#include "base/worker_pool.h"
#include "snapshot/chunked_image.h"
#include "snapshot/needed_chunks.h"

namespace kvmcore::snapshot {

class Prefetcher {
 public:
  struct Batch {
    std::vector<Extent> extents;  // What `fetch` will read of the image.
    std::function<void()> fetch;
  };

  // `image` outlives this.
  Prefetcher(const ChunkedImage& image, size_t threads) : image_(image), workers_(threads) {}
  ~Prefetcher() { Cancel(); }

  // Batches are begun in the order of adding.
  void Add(Batch batch);
  // Has `fetch` called with a few of `chunks` at a time.
  void AddChunks(std::span<const NeededChunk> chunks,
                 const std::function<void(std::span<const NeededChunk>)>& fetch);
  // Drops those that have not been begun, and any that are added later.
  void Cancel();

 private:
  void FetchNext();

  const ChunkedImage& image_;
  Mutex mutex_;
  std::deque<Batch> waiting_ ABSL_GUARDED_BY(mutex_);
  size_t advised_ ABSL_GUARDED_BY(mutex_) = 0;  // So many of the first.
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  WorkerPool workers_;
};

}  // namespace kvmcore::snapshot
