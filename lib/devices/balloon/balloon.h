// The virtio balloon (virtio 1.2, 5.5), with statistics and free page reporting. For the device's
// thread.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "devices/built_in_device.h"
#include "kvmcore/devices/config.h"

namespace kvmcore {

class Balloon final : public BuiltInDevice {
 public:
  explicit Balloon(const BalloonConfig& options = {}) : options_(options) {
    SetTarget(options.target);
  }

  // Asks the guest to give up this many bytes in all.
  void SetTarget(uint64_t bytes);
  // Cannot turn statistics on or off.
  absl::Status SetStatsInterval(std::chrono::seconds interval);
  BalloonStatus status() const;

  VirtioIdentity Identify() const override;
  void Serve(VirtioHost& host) override;
  void Watch(Poller& poller) override;
  std::string Config() const override;
  void WriteConfig(size_t offset, std::span<const std::byte> bytes) override;
  void Drain(VirtioHost& host) override;
  void Reset() override { config_.actual = 0; }
  std::string Save() const override { return Config(); }
  absl::Status Restore(const std::string& saved) override;
  void Describe(DeviceRecord& record) const override;

 private:
  using Clock = std::chrono::steady_clock;

  void ServeStats(VirtioHost& host);

  BalloonConfig options_;
  struct {
    uint32_t num_pages = 0;
    uint32_t actual = 0;
  } config_;
  uint32_t announced_ = 0;
  bool busy_ = false;
  std::optional<VirtioChain> stats_buffer_;  // Giving it back asks for fresh ones.
  Clock::time_point stats_time_;
  std::map<uint16_t, uint64_t> stats_;
};

}  // namespace kvmcore
