// The bytes of a snapshot's files, which docs/snapshot-format.md describes. All are little-endian.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include <absl/status/status.h>

#include "base/window.h"

namespace kvmcore::snapshot {

// The newest versions, which are the ones that we write. We read every earlier one too.
inline constexpr uint32_t kStateVersion = 2;
inline constexpr uint32_t kMemoryVersion = 2;  // Also of the working set.

using Id = std::array<uint8_t, 16>;
using Magic = std::array<char, 8>;

inline constexpr Magic kStateMagic = {'K', 'V', 'M', 'C', 'S', 'T', 'A', 'T'};
inline constexpr Magic kMemoryMagic = {'K', 'V', 'M', 'C', 'M', 'E', 'M', 'O'};
inline constexpr Magic kWorkingSetMagic = {'K', 'V', 'M', 'C', 'W', 'S', 'E', 'T'};

// Begins the state and the working set, and ends the memory, in every version.
struct Label {
  Magic magic = {};
  uint32_t version = kMemoryVersion;
  uint32_t detail = 0;  // Means what `MemoryIndex` and the working set say, and is otherwise zero.
  Id id = {};
};

inline constexpr uint64_t kChunkSize = 64_KiB;
inline constexpr size_t kChunkFrames = kChunkSize / kFrameSize;
inline constexpr size_t kWindowChunks = kWindowSize / kChunkSize;
inline constexpr uint32_t kWholeChunk = (1U << kChunkFrames) - 1;  // A bit for each frame.

// The bits of a window's `frames` for the chunk that is `offset` bytes into it.
inline uint16_t FramesOfChunk(const FrameMask& frames, uint64_t offset) {
  const FrameMask from_the_chunk = frames >> (offset / kFrameSize);
  return (from_the_chunk & FrameMask(UINT16_MAX)).to_ulong();
}

// How a chunk's data is stored.
enum class Codec : uint32_t { kNone, kZstd, kLz4 };  // NOLINT(performance-enum-size)

// The index has these in order of `number`.
struct Chunk {
  uint32_t number;
  uint16_t held;  // A bit for each frame that this file decides. A parent has the others.
  uint16_t data;  // Those of them that are not zeros.
  uint64_t offset;
  uint32_t size;  // Less than that of the frames of `data` if they are compressed.
  Codec codec;
  uint64_t checksum;
};

// Follows the index and the parent's path.
struct MemoryFooter {
  uint64_t checksum = 0;  // Of those two, and the rest of the footer.
  uint64_t memory_size = 0;
  uint64_t chunk_count = 0;
  uint32_t is_raw = 0;
  uint32_t parent_path_size = 0;  // Zero for none.
  Id parent = {};
  Label label = {};
};

static_assert(sizeof(Label) == 32 && sizeof(Chunk) == 32 && sizeof(MemoryFooter) == 80);

absl::StatusOr<Id> NewId();
std::string Hex(const Id& id);
uint64_t Checksum(std::span<const std::byte> bytes, uint64_t seed = 0);
uint64_t Checksum(std::span<const std::byte> entries, const std::string& parent_path,
                  const MemoryFooter& footer);

// Whether a file called `name` is of the kind that `magic` marks, in a version that we read.
absl::Status CheckLabel(const Label& label, const Magic& magic, const std::string& name);

}  // namespace kvmcore::snapshot
