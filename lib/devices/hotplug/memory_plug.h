// The virtio memory device (virtio 1.2, 5.15). A slot exists only while the guest has one of its
// blocks plugged. For the device's thread.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "devices/built_in_device.h"
#include "kvmcore/devices/config.h"
#include "kvmcore/paging/pager.h"

namespace kvmcore {

// Checks `config`, and chooses the sizes that it leaves open. `max_slots` is the whole machine's.
absl::StatusOr<HotplugConfig> ResolveHotplug(HotplugConfig config, uint32_t max_slots);

class MemoryPlug final : public BuiltInDevice {
 public:
  // `config` is resolved. `Attach` comes before any other call but `Identify`.
  explicit MemoryPlug(const HotplugConfig& config)
      : config_(config), plugged_(config.size / config.block_size) {}
  void Attach(const SpareRam& region) { region_ = std::make_unique<SpareRam>(region); }
  void OnPlugged(const Surroundings& surroundings) override { Attach(surroundings.spare_ram); }

  absl::Status Request(uint64_t bytes);
  HotplugStatus status() const { return {requested_, plugged_blocks_ * config_.block_size}; }

  VirtioIdentity Identify() const override;
  std::string Config() const override;
  void Activate(VirtioHost& host) override;
  void Serve(VirtioHost& host) override;
  void Watch(Poller& poller) override;
  std::string Save() const override;
  absl::Status Restore(const std::string& saved) override;

 private:
  struct Blocks {
    uint64_t first;
    uint64_t end;
  };

  void Answer(const VirtioChain& chain);
  uint64_t CountPlugged(Blocks blocks) const;
  absl::Status Plug(Blocks blocks);
  absl::Status Unplug(Blocks blocks);
  void Mark(Blocks blocks, bool plugged);
  // Makes the slots around `blocks` agree with `plugged_`.
  absl::Status FollowWithSlots(Blocks blocks);

  const HotplugConfig config_;
  std::unique_ptr<SpareRam> region_;
  std::vector<bool> plugged_;
  uint64_t plugged_blocks_ = 0;
  std::map<uint64_t, SlotId> slots_;  // By offset.
  uint64_t requested_ = 0;
  uint64_t announced_ = 0;
  bool busy_ = false;
};

}  // namespace kvmcore
