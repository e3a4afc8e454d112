#include "snapshot/codec.h"

#include <lz4.h>
#include <zstd.h>

#include <utility>

#include "base/bits.h"

namespace kvmcore::snapshot {

std::span<const std::byte> Compress(std::span<const std::byte> data, std::span<std::byte> room) {
  if (data.empty()) return data;
  const int data_size = static_cast<int>(data.size());
  const int size = LZ4_compress_default(reinterpret_cast<const char*>(data.data()),
                                        reinterpret_cast<char*>(room.data()), data_size,
                                        /*dstCapacity=*/data_size - 1);
  if (size <= 0) return data;
  return room.first(size);
}

std::span<const std::byte> CompressHarder(std::span<const std::byte> data,
                                          std::span<std::byte> room) {
  if (data.empty()) return data;
  const size_t size = ZSTD_compress(room.data(), /*dstCapacity=*/data.size() - 1, data.data(),
                                    data.size(), /*compressionLevel=*/1);
  if (ZSTD_isError(size) != 0) return data;
  return room.first(size);
}

void SpreadFrames(const std::byte* data, uint32_t stored, uint32_t wanted, std::byte* chunk) {
  for (size_t frame = 0; frame < kChunkFrames; ++frame) {
    if (!HasBit(stored, frame)) continue;
    if (HasBit(wanted, frame)) std::memcpy(chunk + frame * kFrameSize, data, kFrameSize);
    data += kFrameSize;
  }
}

bool Inflate(Codec codec, std::span<const std::byte> stored, std::span<std::byte> data) {
  if (codec == Codec::kZstd) {
    return ZSTD_decompress(data.data(), data.size(), stored.data(), stored.size()) == data.size();
  }
  const int size = LZ4_decompress_safe(
      reinterpret_cast<const char*>(stored.data()), reinterpret_cast<char*>(data.data()),
      static_cast<int>(stored.size()), static_cast<int>(data.size()));
  return std::cmp_equal(size, data.size());
}

}  // namespace kvmcore::snapshot
