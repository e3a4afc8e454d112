// The virtio entropy device (virtio 1.2, 5.4).
#pragma once

#include <linux/virtio_ids.h>
#include <sys/random.h>

#include <array>

#include "devices/entropy/kind.h"

namespace kvmcore {

class Entropy final : public BuiltInDevice {
 public:
  explicit Entropy(const RateLimit& limit = {}) : limiter_(limit) {}

  VirtioIdentity Identify() const override { return {"the entropy device", VIRTIO_ID_RNG}; }

  // A device may fill less than it is given.
  void Serve(VirtioHost& host) override {
    while (std::optional<VirtioChain> chain = limiter_.Pop(host.queue(0))) {
      std::array<std::byte, 4096> bytes;
      const ssize_t count =
          getrandom(bytes.data(), std::min<size_t>(bytes.size(), chain->writable_size()), 0);
      const size_t written = chain->Write(0, std::span(bytes).first(std::max<ssize_t>(count, 0)));
      host.queue(0).Push(*std::move(chain), written);
      limiter_.Charge(written);
      bytes_ += written;
    }
  }
  void Watch(Poller& poller) override { limiter_.Watch(poller); }

  RateLimiter* limiter(Traffic traffic) override {
    return traffic == Traffic::kEntropy ? &limiter_ : nullptr;
  }
  void Describe(DeviceRecord& record) const override {
    record = entropy::Kind().Split(limiter_.limit());
  }
  Counts counts() const override {
    return {{"entropy.entropy_bytes", bytes_},
            {"entropy.entropy_rate_limiter_throttled", limiter_.times_throttled()}};
  }

 private:
  RateLimiter limiter_;
  Count bytes_;
};

}  // namespace kvmcore
