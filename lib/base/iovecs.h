// Scattered buffers, seen as one run of bytes.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <absl/container/inlined_vector.h>

namespace kvmcore {

using Iovecs = absl::InlinedVector<iovec, 4>;

inline std::span<std::byte> BytesIn(const iovec& buffer) {
  return {static_cast<std::byte*>(buffer.iov_base), buffer.iov_len};
}

// Visits the parts of `buffers` that lie within `size` bytes from `offset`.
template <typename Visitor>
void ForEachPart(std::span<const iovec> buffers, uint64_t offset, uint64_t size, Visitor visit) {
  for (const iovec& buffer : buffers) {
    if (size == 0) return;
    const uint64_t skipped = std::min<uint64_t>(offset, buffer.iov_len);
    const uint64_t taken = std::min(size, buffer.iov_len - skipped);
    if (taken != 0) visit(BytesIn(buffer).subspan(skipped, taken));
    offset -= skipped;
    size -= taken;
  }
}

inline uint64_t TotalSize(std::span<const iovec> buffers) {
  uint64_t size = 0;
  for (const iovec& buffer : buffers) size += buffer.iov_len;
  return size;
}

// Copies `bytes` to `offset` in the buffers, or as many as there is room for, and returns how many.
inline size_t Scatter(std::span<const std::byte> bytes, std::span<const iovec> buffers,
                      uint64_t offset) {
  size_t done = 0;
  ForEachPart(buffers, offset, bytes.size(), [&](std::span<std::byte> part) {
    std::memcpy(part.data(), &bytes[done], part.size());
    done += part.size();
  });
  return done;
}

inline void ClearBuffers(std::span<const iovec> buffers) {
  for (const iovec& buffer : buffers) std::memset(buffer.iov_base, 0, buffer.iov_len);
}

inline Iovecs BufferOf(std::span<std::byte> bytes) { return {iovec{bytes.data(), bytes.size()}}; }

inline Iovecs Slice(std::span<const iovec> buffers, uint64_t offset, uint64_t size) {
  Iovecs slice;
  ForEachPart(buffers, offset, size,
              [&](std::span<std::byte> part) { slice.push_back({part.data(), part.size()}); });
  return slice;
}

}  // namespace kvmcore
