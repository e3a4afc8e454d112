// Compresses and inflates the data of one chunk. Thread-safe.
#pragma once

#include <span>

#include "snapshot/format.h"

namespace kvmcore::snapshot {

// With LZ4, into `room`. Returns `data` itself if that would not shrink.
std::span<const std::byte> Compress(std::span<const std::byte> data,
                                    std::span<std::byte, kChunkSize> room);

// False unless `stored`, which is untrusted, makes exactly as many bytes as `data` has.
bool Inflate(Codec codec, std::span<const std::byte> stored, std::span<std::byte> data);

}  // namespace kvmcore::snapshot
