// The one implementation of `Machine`. It owns the parts, and hands each call to the right one.
// assembly.cc puts them together, saving.cc takes snapshots, and device_controls.cc has the calls
// for particular devices.
#pragma once

#include <atomic>
#include <memory>

#include "kvm/counters.h"
#include "kvmcore/machine/machine.h"
#include "machine/blueprint.h"
#include "machine/device_set.h"
#include "machine/freeze.h"
#include "machine/life_cycle.h"
#include "machine/ram/backing.h"
#include "machine/snapshot_series.h"

namespace kvmcore {

class KvmMachine final : public Machine {
 public:
  // Begins a machine from a complete `config`. Call `Boot` or `Load` next.
  static absl::StatusOr<std::unique_ptr<KvmMachine>> OpenDevices(
      const MachineConfig& config, const DeviceSet::Opened& opened = {});
  ~KvmMachine() override;

  // `Boot` looks at `kvm` as late as it can, so that bad input gets the same answer on every
  // host.
  absl::Status Boot(absl::StatusOr<Kvm> kvm);
  absl::Status Load(Kvm kvm, const SavedState& state, const RamOrigin& origin);
  DiskSeries& disk_series() { return disk_series_; }

  absl::Status Start() override;
  absl::StatusOr<StopReason> Wait() override;
  void Pause() override;
  void Resume() override;
  void Stop() override;
  MachineState state() const override { return life_.state(); }
  absl::Status Save(const SnapshotFiles& files, const SaveOptions& options) override;

  size_t SendToConsole(std::string_view input) override { return board_.console->Send(input); }
  absl::Status SendCtrlAltDel() override;
  absl::Status SetBalloon(uint64_t bytes) override;
  absl::Status SetHotplug(uint64_t bytes) override;
  absl::Status SetBalloonStatsInterval(std::chrono::seconds interval) override;
  absl::StatusOr<BalloonStatus> balloon() override;
  absl::StatusOr<HotplugStatus> hotplug() override;
  absl::Status ReplaceDisk(const std::string& id, const std::filesystem::path& path) override;
  absl::Status SetMemoryLimit(uint64_t bytes) override;

  MachineConfig config() const override;
  MachineStats stats() const override;
  GuestMemory& memory() override { return memory_; }
  Pager* pager() override { return ram_->pager(); }

 private:
  KvmMachine(MachineConfig config, Blueprint blueprint, std::unique_ptr<DeviceSet> devices);

  // The steps of `Boot` and `Load`.
  RamRequest RequestForRam();
  absl::Status AddSlots();
  absl::Status TrackChangesSinceRestore();
  absl::Status BuildBoard(Kvm kvm);
  absl::Status PlugDevices();
  absl::Status RestoreBoard(const SavedState& state);

  // The steps of `Save`. The first returns the memory that it wrote, if that is to be cached.
  absl::StatusOr<std::shared_ptr<snapshot::MemoryImage>> FreezeAndSave(const SnapshotFiles& files,
                                                                       const SaveOptions& options);
  absl::Status FillCache(std::shared_ptr<snapshot::MemoryImage> saved) const;
  // During a freeze. It may write to guest memory, which is therefore saved afterwards.
  absl::StatusOr<SavedState> CaptureState(const SaveOptions& options,
                                          std::span<const DiskCopy> disks);
  absl::StatusOr<std::vector<FrozenDisk>> FrozenDisks();
  absl::Status TrackWritesTo(std::span<const HeldDisk> disks);
  std::map<std::string, DiskStats> StatsOfDisks() const;
  void Warn(const absl::Status& warning) const;
  void NoteIfRunning();

  const MachineConfig config_;  // As it was given, once completed.
  const GuestShape shape_;
  const HostBindings host_;
  const RamLayout layout_;
  std::atomic<uint64_t> memory_limit_ = host_.swap.memory_limit.value_or(0);
  std::atomic<bool> closing_ = false;
  Mutex running_note_mutex_;

  // Each part uses those above it, and so is destroyed before them.
  std::unique_ptr<Kvm> kvm_;
  GuestMemory memory_;
  DirtyLogging dirty_logging_{memory_};
  SnapshotSeries snapshots_{dirty_logging_, layout_};
  DiskSeries disk_series_;
  std::unique_ptr<RamBacking> ram_;
  std::unique_ptr<Vm> vm_;
  arch::Board board_;
  std::optional<KvmCounters> vm_counters_;
  std::vector<KvmCounters> vcpu_counters_;
  std::unique_ptr<DeviceSet> devices_;
  LifeCycle life_;
  Freezer freezer_{life_, *devices_};
};

}  // namespace kvmcore
