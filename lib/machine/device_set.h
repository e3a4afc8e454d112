// A machine's virtio devices, from their configuration to their place on its board.
#pragma once

#include <memory>
#include <vector>

#include "arch/arch.h"
#include "base/mutex.h"
#include "devices/balloon.h"
#include "devices/block/block.h"
#include "devices/memory_plug.h"
#include "devices/virtio/mmio_transport.h"
#include "devices/virtio/pci_transport.h"
#include "kvmcore/machine/stats.h"
#include "machine/saved_state.h"

namespace kvmcore {

class DeviceSet {
 public:
  // Takes the host's files and sockets for a resolved `config`. Needs no KVM, and starts no thread.
  static absl::StatusOr<std::unique_ptr<DeviceSet>> Open(const MachineConfig& config);

  // Those that the guest cannot find by itself.
  size_t mmio_devices() const { return on_pci_ ? 0 : members_.size(); }
  uint64_t max_pinned_bytes() const;

  // Starts them. `board` is not to be run once the set is gone.
  absl::Status Plug(arch::Board& board, const virtio::Environment& environment,
                    const MemoryPlug::Region& hotplug, const DiskListener& disk_listener);
  // Runs `task` on each one's thread, until the first error.
  absl::Status OnEachThread(const std::function<absl::Status()>& task);

  // Finishes the requests in flight and flushes the disks. Even if that fails, no device touches
  // guest memory or interrupts until `Resume`, which does not wait. That also has the disks try
  // again what the host had no room for.
  absl::Status Suspend(SavedState& state);
  void Resume();
  // Before the guest has run. Leaves them suspended.
  absl::Status Restore(std::span<const DeviceState> states);

  // The rest are thread-safe. These are `Machine`'s.
  absl::Status SetBalloon(uint64_t bytes);
  absl::Status SetBalloonStatsInterval(std::chrono::seconds interval);
  absl::StatusOr<BalloonStatus> balloon();
  absl::Status SetHotplug(uint64_t bytes);
  absl::StatusOr<HotplugStatus> hotplug();
  absl::Status ReplaceDisk(const std::string& id, const std::filesystem::path& path);
  // Brings `config` up to date with those.
  void Describe(MachineConfig& config) const;
  void AddStats(MachineStats& stats) const;

 private:
  struct Member {
    virtio::Runner& runner() const { return pci ? pci->runner() : mmio->runner(); }

    std::shared_ptr<VirtioDevice> device;
    std::unique_ptr<virtio::PciTransport> pci = {};
    std::unique_ptr<virtio::MmioTransport> mmio = {};
  };

  explicit DeviceSet(const MachineConfig& config)
      : on_pci_(config.transport == Transport::kPci),
        disk_configs_(config.disks),
        balloon_config_(config.balloon) {}

  absl::Status OpenAll(const MachineConfig& config);
  // Runs `task` on the thread of `device`, which is null if the machine lacks `what`.
  absl::Status On(const VirtioDevice* device, std::string_view what,
                  absl::FunctionRef<absl::Status()> task);

  template <typename Device>
  auto StatusOf(const Device* device, std::string_view what)
      -> absl::StatusOr<decltype(device->status())>;

  const bool on_pci_;
  mutable Mutex mutex_;
  std::vector<DiskConfig> disk_configs_ ABSL_GUARDED_BY(mutex_);
  std::optional<BalloonConfig> balloon_config_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<BlockDevice>> disks_;
  std::shared_ptr<Balloon> balloon_;
  std::shared_ptr<MemoryPlug> plug_;
  std::vector<Member> members_;
};

}  // namespace kvmcore
