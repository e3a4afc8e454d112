// Remembers on which queue each connection last sent, so that its replies go to the same vCPU
// (virtio 1.2, 5.1.6.5.6.1). Connections that collide in its table share an entry.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace kvmcore::net {

class Flows {
 public:
  // Of a frame, enough for the longest headers.
  static constexpr size_t kBytesLookedAt = 14 + 60 + 4;

  void NoteSent(std::span<const std::byte> frame, uint16_t pair) { pairs_[EntryFor(frame)] = pair; }
  uint16_t PairFor(std::span<const std::byte> frame) const { return pairs_[EntryFor(frame)]; }

 private:
  // The same in both directions.
  static uint8_t EntryFor(std::span<const std::byte> frame);

  std::array<uint16_t, 256> pairs_{};
};

}  // namespace kvmcore::net
