// The data of a memory file that has only its index, because the rest is far away. Thread-safe.
#pragma once

#include <span>

#include "snapshot/format.h"

namespace kvmcore::snapshot {

class ChunkSupplier {
 public:
  virtual ~ChunkSupplier() = default;

  // Fills `stored` with the chunk's stored bytes, which it has checked. It may wait long.
  virtual absl::Status Read(const Chunk& chunk, std::span<std::byte> stored) = 0;
  // Says that these will be read soon. It does not wait.
  virtual void Advise(std::span<const Chunk> chunks) = 0;
};

}  // namespace kvmcore::snapshot
