// Tells a restored guest that its connections are gone, and knows when it has understood (virtio
// 1.2, 5.10.6.7). For the device's thread.
//
// Linux closes every connection that it has when it gets round to the event, and only then offers
// that buffer again. A connection that was made in between would be closed with the old ones.
#pragma once

#include <linux/virtio_vsock.h>

#include <cstdint>
#include <optional>

#include "base/bits.h"
#include "kvmcore/devices/virtio.h"

namespace kvmcore::vsock {

class TransportReset {
 public:
  // `awaited_buffers` is from the saved device. If that one was still waiting for the guest, the
  // guest has made no connection since, and needs no second event.
  void Begin(uint32_t awaited_buffers) {
    awaited_buffers_ = awaited_buffers;
    to_announce_ = awaited_buffers == 0;
  }

  // Returns whether packets may flow. They do for a driver that offers no room for events.
  bool Advance(VirtioQueue& events) {
    if (!to_announce_ && awaited_buffers_ == 0) return true;
    const std::optional<size_t> buffers = events.Backlog();
    if (!buffers) return false;
    if (to_announce_) {
      if (*buffers != 0) Announce(events, *buffers);
      return *buffers == 0;
    }
    if (*buffers >= awaited_buffers_) awaited_buffers_ = 0;
    return awaited_buffers_ == 0;
  }

  // How many the event queue will have once the guest has answered, or 0 if we do not wait.
  uint32_t awaited_buffers() const { return awaited_buffers_; }

 private:
  void Announce(VirtioQueue& events, size_t buffers) {
    std::optional<VirtioChain> chain = events.Pop();
    if (!chain) return;
    const size_t written = chain->Write(0, BytesOf(uint32_t{VIRTIO_VSOCK_EVENT_TRANSPORT_RESET}));
    events.Push(*std::move(chain), written);
    to_announce_ = false;
    awaited_buffers_ = buffers;
  }

  bool to_announce_ = false;
  uint32_t awaited_buffers_ = 0;
};

}  // namespace kvmcore::vsock
