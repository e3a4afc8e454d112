// The host's end of a network card. For the device's thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "confine/needs.h"
#include "kvmcore/devices/config.h"
#include "kvmcore/devices/virtio.h"

namespace kvmcore::net {

// A packet is a virtio_net_hdr (virtio 1.2, 5.1.6) and an Ethernet frame.
inline constexpr size_t kHeaderSize = 12;
inline constexpr size_t kMaxPacket = kHeaderSize + 18 + 65535;

// 5.1.3
inline constexpr uint64_t kChecksum = 1 << 0;
inline constexpr uint64_t kGuestChecksum = 1 << 1;
inline constexpr uint64_t kGuestTso4 = 1 << 7;
inline constexpr uint64_t kGuestTso6 = 1 << 8;
inline constexpr uint64_t kHostTso4 = 1 << 11;
inline constexpr uint64_t kHostTso6 = 1 << 12;

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  virtual uint64_t offloads() const { return 0; }
  virtual void Activate(uint64_t /*features*/) {}

  // What cannot be sent is dropped, as on any network.
  virtual void Send(const VirtioChain& packet) = 0;
  // Tells the network's switches that this address is now here.
  virtual void Announce(const MacAddress& /*mac*/) {}
  // Empty if there is none. It lasts until the next call.
  virtual std::span<std::byte> Receive() = 0;
  // Packets are worth waking for only if the guest has `room`.
  virtual void Watch(Poller& poller, bool room) = 0;
  virtual void AfterWait() {}
};

absl::StatusOr<std::unique_ptr<Backend>> Open(const UserNetwork& config);
absl::StatusOr<std::unique_ptr<Backend>> Open(const TapNetwork& config);

void DeclareUserNetwork(confine::Needs& needs);
void DeclareTap(confine::Needs& needs);

}  // namespace kvmcore::net
