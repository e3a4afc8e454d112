// The virtio entropy device (virtio 1.2, 5.4).
#pragma once

#include <linux/virtio_ids.h>
#include <sys/random.h>

#include <array>

#include "devices/built_in_device.h"

namespace kvmcore {

class Entropy final : public BuiltInDevice {
 public:
  VirtioIdentity Identify() const override { return {"the entropy device", VIRTIO_ID_RNG}; }

  // A device may fill less than it is given.
  void Serve(VirtioHost& host) override {
    while (std::optional<VirtioChain> chain = host.queue(0).Pop()) {
      std::array<std::byte, 4096> bytes;
      const ssize_t count =
          getrandom(bytes.data(), std::min<size_t>(bytes.size(), chain->writable_size()), 0);
      const size_t written = chain->Write(0, std::span(bytes).first(std::max<ssize_t>(count, 0)));
      host.queue(0).Push(*std::move(chain), written);
    }
  }
};

}  // namespace kvmcore
