// Firecracker's boot timer: a register to which a guest's init writes when it has started.
#pragma once

#include <atomic>
#include <functional>

#include "kvmcore/devices/bus.h"

namespace kvmcore {

class BootTimer final : public BusDevice {
 public:
  static constexpr uint64_t kWindowSize = 1 << 20;  // It keeps whatever follows aligned.

  explicit BootTimer(std::function<void()> on_booted) : on_booted_(std::move(on_booted)) {}

  void Read(uint64_t /*offset*/, std::span<std::byte> /*data*/) override {}
  void Write(uint64_t offset, std::span<const std::byte> data) override {
    const bool says_so = offset == 0 && data.size() == 1 && data[0] == std::byte{123};
    if (says_so && !has_booted_.exchange(true)) on_booted_();
  }

 private:
  const std::function<void()> on_booted_;
  std::atomic<bool> has_booted_ = false;  // Or a guest could fill the log.
};

}  // namespace kvmcore
