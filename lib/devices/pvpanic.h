// QEMU's pvpanic device: one byte, through which a guest's kernel says that it has panicked.
// Thread-safe.
#pragma once

#include <functional>
#include <utility>

#include "kvmcore/devices/bus.h"

namespace kvmcore {

class PvPanic final : public BusDevice {
 public:
  static constexpr uint64_t kWindowSize = 1;

  explicit PvPanic(std::function<void()> on_panic) : on_panic_(std::move(on_panic)) {}

  // A read gives the events that the device understands.
  void Read(uint64_t /*offset*/, std::span<std::byte> data) override { data[0] = kPanicked; }
  void Write(uint64_t /*offset*/, std::span<const std::byte> data) override {
    if ((data[0] & kPanicked) == kPanicked) on_panic_();
  }

 private:
  static constexpr std::byte kPanicked{1};

  const std::function<void()> on_panic_;
};

}  // namespace kvmcore
