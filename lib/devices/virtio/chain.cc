#include "base/iovecs.h"
#include "kvmcore/devices/virtio.h"

namespace kvmcore {

size_t VirtioChain::Read(uint64_t offset, std::span<std::byte> bytes) const {
  size_t done = 0;
  ForEachPart(readable(), offset, bytes.size(), [&](std::span<std::byte> part) {
    std::ranges::copy(part, &bytes[done]);
    done += part.size();
  });
  return done;
}

size_t VirtioChain::Write(uint64_t offset, std::span<const std::byte> bytes) const {
  return Scatter(bytes, writable(), offset);
}

}  // namespace kvmcore
