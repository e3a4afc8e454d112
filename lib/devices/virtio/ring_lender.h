// What every `VirtioHost` of ours also offers, for a device that lets another process serve its
// rings. Such a device never pops a request itself.
#pragma once

#include "devices/virtio/state.h"
#include "kvmcore/devices/virtio.h"

namespace kvmcore::virtio {

class RingLender : public VirtioHost {
 public:
  static RingLender& Of(VirtioHost& host) { return static_cast<RingLender&>(host); }

  // As the driver set it up. Nothing in it has been checked.
  virtual const QueueState& ring(size_t queue) const = 0;
  virtual void Interrupt(size_t queue) = 0;

 protected:
  ~RingLender() = default;
};

}  // namespace kvmcore::virtio
