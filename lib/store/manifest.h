// The object that makes a snapshot of a store's chunks. It is untrusted.
#pragma once

#include <string>
#include <vector>

#include "snapshot/state_file.h"
#include "snapshot/working_set_file.h"
#include "store/digest.h"

namespace kvmcore::store {

// The first five are as in a `snapshot::Chunk`. One with no data has a size of zero, and no place.
struct StoredChunk {
  uint32_t number;
  uint16_t held;
  uint16_t data;
  uint32_t size;
  snapshot::Codec codec;
  Digest hash;    // Of the stored bytes.
  uint32_t pack;  // An index into `Summary::packs`.
  uint32_t offset;
};
static_assert(sizeof(StoredChunk) == 56);

// One file of a chain, of the memory or of a disk.
struct Layer {
  // The index of the first chunk whose number is at least that.
  size_t LowerBound(uint64_t number) const;
  // It depends on all that the layer holds, and not on where that is. See `LoadDigests`.
  Digest ComputeName() const;

  uint32_t image = 0;  // The memory is the first.
  snapshot::Id id = {};
  uint64_t size = 0;
  std::vector<StoredChunk> chunks = {};  // In order of number.
};

struct ChunkRef {
  auto operator<=>(const ChunkRef&) const = default;

  uint32_t layer;
  uint32_t index;  // Among its chunks.
};

struct Summary {
  // How many of a manifest's first bytes hold it, given its header.
  static absl::StatusOr<uint64_t> EndIn(std::string_view start);
  static absl::StatusOr<Summary> Decode(std::string_view start);

  snapshot::Id id = {};
  uint64_t memory_bytes = 0;
  uint64_t stored_bytes = 0;
  std::vector<std::string> packs = {};
};

struct Manifest {
  // Two manifests whose first so many bytes are the same, are the same.
  static constexpr uint64_t kHeaderSize = 48;

  static absl::StatusOr<Manifest> Decode(std::string_view bytes);
  std::string Encode() const;
  // These two are as a `Summary`'s, for all but the table. An outline's layers have no chunks.
  static absl::StatusOr<uint64_t> OutlineEndIn(std::string_view start);
  static absl::StatusOr<Manifest> DecodeOutline(std::string_view start);

  const StoredChunk& operator[](ChunkRef ref) const { return layers[ref.layer].chunks[ref.index]; }
  StoredChunk& operator[](ChunkRef ref) { return layers[ref.layer].chunks[ref.index]; }
  // These two leave out chunks that have no data. The first is in the order of need.
  std::vector<ChunkRef> WorkingSetChunks() const;
  std::vector<ChunkRef> ChunksOf(uint32_t layer, size_t first = 0, size_t end = SIZE_MAX) const;

  Summary summary;
  snapshot::State state;
  snapshot::WorkingSetList working_set;
  std::vector<Layer> layers;  // By image, and in each the newest first.
};

}  // namespace kvmcore::store
