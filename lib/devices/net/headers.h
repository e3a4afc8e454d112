// Reading and writing the headers of Ethernet frames.
#pragma once

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <span>

namespace kvmcore::net {

// Zeros where the frame has ended.
template <typename Header, typename Bytes>
Header HeaderAt(const Bytes& frame, size_t offset) {
  Header header{};
  if (offset < frame.size())
    std::memcpy(&header, &frame[offset], std::min(sizeof(header), frame.size() - offset));
  return header;
}

// RFC 1071
template <typename Bytes>
uint16_t InternetChecksum(const Bytes& bytes) {
  uint32_t sum = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    sum += static_cast<uint8_t>(bytes[i]) << (i % 2 == 0 ? 8 : 0);
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16);
  return htons(~sum);
}

}  // namespace kvmcore::net
