// What has passed through one device's queues. Its thread adds, and any thread reads.
#pragma once

#include "devices/count.h"
#include "kvmcore/devices/config.h"

namespace kvmcore::virtio {

class Counters {
 public:
  void CountRequest(uint64_t bytes_from_guest, uint64_t bytes_to_guest) {
    requests_ += 1;
    bytes_from_guest_ += bytes_from_guest;
    bytes_to_guest_ += bytes_to_guest;
  }
  void CountInterrupt() { interrupts_ += 1; }

  DeviceStats stats() const {
    return {.requests = requests_,
            .bytes_from_guest = bytes_from_guest_,
            .bytes_to_guest = bytes_to_guest_,
            .interrupts = interrupts_};
  }

 private:
  Count requests_;
  Count bytes_from_guest_;
  Count bytes_to_guest_;
  Count interrupts_;
};

}  // namespace kvmcore::virtio
