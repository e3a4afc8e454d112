// All that a guest's process needs of a stored snapshot: open files of the cache on disk, and a
// source for the chunks that those lack. The source may be in another process.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "kvmcore/base/fd.h"
#include "kvmcore/machine/snapshot.h"

namespace kvmcore::store {

// A layer is an index into `StandIns::layers`, and a chunk goes by its number. Thread-safe.
class ChunkSource {
 public:
  virtual ~ChunkSource() = default;

  // These are as a `ChunkSupplier`'s.
  virtual absl::Status Read(uint32_t layer, uint32_t chunk, std::span<std::byte> stored) = 0;
  virtual void Advise(uint32_t layer, uint32_t first, uint32_t last) = 0;
};

struct StandIns {
  struct Files {
    uint32_t image = 0;
    std::filesystem::path path;  // Of the index.
    Fd index = {};
    Fd chunks = {};
  };

  absl::StatusOr<Snapshot> Open(const std::shared_ptr<ChunkSource>& source) &&;

  Fd state;
  std::vector<Files> layers;  // As a manifest's.
};

}  // namespace kvmcore::store
