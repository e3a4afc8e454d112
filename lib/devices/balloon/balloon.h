// The virtio balloon (virtio 1.2, 5.5), with statistics, and free page hinting and reporting. For
// the device's thread.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "devices/balloon/hint_run.h"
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
  absl::Status SetHinting(Hinting hinting);
  BalloonStatus status() const;

  VirtioIdentity Identify() const override;
  void Serve(VirtioHost& host) override;
  void Watch(Poller& poller) override;
  std::string Config() const override;
  void WriteConfig(size_t offset, std::span<const std::byte> bytes) override;
  void Drain(VirtioHost& host) override;
  void Reset() override;
  std::string Save() const override;
  Counts counts() const override;
  absl::Status Restore(const std::string& saved) override;
  void Describe(DeviceRecord& record) const override;

 private:
  using Clock = std::chrono::steady_clock;

  struct Freed {
    Count ranges;
    Count bytes;
  };

  static absl::Status Free(VirtioHost& host, const std::vector<GuestRange>& ranges, Freed& freed);
  // What the host asks of the guest.
  std::pair<uint32_t, uint32_t> Requests() const {
    return {config_.num_pages, hints_.hosts_command};
  }
  void ServeStats(VirtioHost& host);
  absl::Status TakeHint(VirtioHost& host, VirtioQueue& queue);

  BalloonConfig options_;
  struct {
    uint32_t num_pages = 0;
    uint32_t actual = 0;
  } config_;
  HintRun hints_;
  std::optional<std::pair<uint32_t, uint32_t>> announced_ = Requests();
  bool busy_ = false;
  std::optional<VirtioChain> stats_buffer_;  // Giving it back asks for fresh ones.
  Clock::time_point stats_time_;
  std::map<uint16_t, uint64_t> stats_;
  Count inflations_;
  Count deflations_;
  Count stats_updates_;
  Freed hinted_;
  Freed reported_;
};

}  // namespace kvmcore
