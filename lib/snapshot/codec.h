// Compresses and inflates the data of a chunk or a window. Thread-safe.
#pragma once

#include <span>

#include "snapshot/format.h"

namespace kvmcore::snapshot {

// With LZ4, into `room`, which is as large. Returns `data` itself if that would not shrink.
std::span<const std::byte> Compress(std::span<const std::byte> data, std::span<std::byte> room);

// The same with zstd, which is slower and saves more.
std::span<const std::byte> CompressHarder(std::span<const std::byte> data,
                                          std::span<std::byte> room);

// A chunk's data has the frames of `stored`, a bit for each, with no gaps between them. This copies
// those of `wanted` from there to their places in `chunk`.
void SpreadFrames(const std::byte* data, uint32_t stored, uint32_t wanted, std::byte* chunk);

// False unless `stored`, which is untrusted, makes exactly as many bytes as `data` has.
bool Inflate(Codec codec, std::span<const std::byte> stored, std::span<std::byte> data);

}  // namespace kvmcore::snapshot
