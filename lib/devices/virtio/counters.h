// What has passed through one device's queues. Its thread adds, and any thread reads.
#pragma once

#include <atomic>

#include "kvmcore/devices/config.h"

namespace kvmcore::virtio {

class Counters {
 public:
  void CountRequest(uint64_t bytes_from_guest, uint64_t bytes_to_guest) {
    Add(requests_, 1);
    Add(bytes_from_guest_, bytes_from_guest);
    Add(bytes_to_guest_, bytes_to_guest);
  }
  void CountInterrupt() { Add(interrupts_, 1); }

  DeviceStats stats() const {
    return {.requests = requests_,
            .bytes_from_guest = bytes_from_guest_,
            .bytes_to_guest = bytes_to_guest_,
            .interrupts = interrupts_};
  }

 private:
  // With one writer, this needs no locked instruction.
  static void Add(std::atomic<uint64_t>& counter, uint64_t more) {
    counter.store(counter.load(std::memory_order_relaxed) + more, std::memory_order_relaxed);
  }

  std::atomic<uint64_t> requests_ = 0;
  std::atomic<uint64_t> bytes_from_guest_ = 0;
  std::atomic<uint64_t> bytes_to_guest_ = 0;
  std::atomic<uint64_t> interrupts_ = 0;
};

}  // namespace kvmcore::virtio
