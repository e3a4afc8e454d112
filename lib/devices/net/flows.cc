#include "devices/net/flows.h"

#include <net/ethernet.h>
#include <netinet/in.h>

namespace kvmcore::net {

uint8_t Flows::EntryFor(std::span<const std::byte> frame) {
  const auto byte_at = [&](size_t offset) {
    return offset < frame.size() ? std::to_integer<uint32_t>(frame[offset]) : 0;
  };
  // A sum does not change when the two ends are swapped.
  uint32_t sum = 0;
  const auto add_words = [&](size_t offset, size_t size) {
    for (size_t at = offset; at < offset + size; at += 2) sum += byte_at(at) << 8 | byte_at(at + 1);
  };

  const uint32_t type = byte_at(ETH_HLEN - 2) << 8 | byte_at(ETH_HLEN - 1);
  if (type != ETHERTYPE_IP && type != ETHERTYPE_IPV6) return 0;
  const bool is_version_4 = type == ETHERTYPE_IP;
  add_words(ETH_HLEN + (is_version_4 ? 12 : 8), is_version_4 ? 8 : 32);  // The addresses.

  const uint32_t protocol = byte_at(ETH_HLEN + (is_version_4 ? 9 : 6));
  const size_t header_size = is_version_4 ? byte_at(ETH_HLEN) % 16 * 4 : 40;
  if (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP)
    add_words(ETH_HLEN + header_size, 4);  // The ports.
  return sum * 0x9e37'79b9U >> 24;
}

}  // namespace kvmcore::net
