// A layer's files in the cache on disk: its chunks, and the stand-in. That is a memory file with an
// index and no data, whose offsets are the chunks' slots. It never changes, so the page cache can
// know the layer by it. Thread-safe.
#pragma once

#include "store/chunk_file.h"
#include "store/disk_cache.h"
#include "store/manifest.h"
#include "store/stand_ins.h"

namespace kvmcore::store {

// One for each chunk, and then their end.
std::vector<uint64_t> SlotsOf(const Layer& layer);

class LocalLayer {
 public:
  // `cache` outlives this.
  static absl::StatusOr<LocalLayer> Open(const DiskCache& cache, const std::string& group);
  static bool IsWhole(const DiskCache& cache, const std::string& group);

  const ChunkFile& chunks() const { return chunks_; }
  std::filesystem::path stand_in_path() const;

  absl::Status CheckStandIn() const;
  absl::Status WriteStandIn(const Layer& layer) const;
  absl::StatusOr<StandIns::Files> OpenForReading(uint32_t image) const;

 private:
  LocalLayer(const DiskCache& cache, std::string group, Fd chunks)
      : cache_(&cache), group_(std::move(group)), chunks_(std::move(chunks)) {}

  const DiskCache* cache_;
  std::string group_;
  ChunkFile chunks_;
};

}  // namespace kvmcore::store
