// The one implementation of `Machine`. It owns the parts, and hands each call to the right one.
// assembly.cc puts them together, and device_controls.cc has the calls for particular devices.
// saving.cc takes snapshots and forking.cc makes forks, both with the steps of copying.cc.
// moving/departing.cc and moving/arriving.cc are the two ends of a migration.
#pragma once

#include <atomic>
#include <memory>

#include "kvm/counters.h"
#include "kvmcore/machine/machine.h"
#include "machine/blueprint.h"
#include "machine/device_set.h"
#include "machine/disks/disk_series.h"
#include "machine/fork_series.h"
#include "machine/freeze.h"
#include "machine/life_cycle.h"
#include "machine/moving/offer.h"
#include "machine/origin.h"
#include "machine/ram/backing.h"
#include "machine/snapshot_series.h"
#include "migration/target.h"
#include "snapshot/draft.h"
#include "snapshot/live_copy.h"

namespace kvmcore {

class KvmMachine final : public Machine {
 public:
  // Begins a machine from a complete `config`. Call `Boot` or `Load` next.
  static absl::StatusOr<std::unique_ptr<KvmMachine>> OpenDevices(
      const MachineConfig& config, const DeviceSet::Opened& opened = {});
  static absl::StatusOr<std::unique_ptr<Machine>> Receive(Fd connection, const MachineConfig& host,
                                                          const ReceiveOptions& options);
  ~KvmMachine() override;

  // `Boot` looks at `kvm` as late as it can, so that bad input gets the same answer on every
  // host.
  absl::Status Boot(absl::StatusOr<Kvm> kvm);
  absl::Status Load(Kvm kvm, const SavedState& state, const RamOrigin& origin);
  // After `Load`. `state` is empty for a fork's child, and for a guest that arrives.
  absl::Status ContinueDisksFrom(const std::filesystem::path& state, const snapshot::Id& id,
                                 std::span<const SavedDisk> disks);

  absl::Status Start() override;
  absl::StatusOr<StopReason> Wait() override;
  absl::StatusOr<std::optional<StopReason>> WaitFor(std::chrono::nanoseconds timeout) override;
  absl::StatusOr<int> StoppedDescriptor() override { return life_.StoppedDescriptor(); }
  void Pause() override;
  void Resume() override;
  void Stop() override;
  MachineState state() const override { return life_.state(); }
  absl::Status Save(const SnapshotFiles& files, const SaveOptions& options) override;
  absl::StatusOr<Snapshot> Capture(const ForkOptions& options) override;
  absl::Status Migrate(Fd connection, const MigrateOptions& options) override;
  absl::Status TakeBack() override;
  MigrationStatus migration() const override;

  size_t SendToConsole(std::string_view input) override { return board_.console->Send(input); }
  absl::Status SendCtrlAltDel() override;
  absl::Status SetBalloon(uint64_t bytes) override;
  absl::Status SetHotplug(uint64_t bytes) override;
  absl::Status SetBalloonStatsInterval(std::chrono::seconds interval) override;
  absl::StatusOr<BalloonStatus> balloon() override;
  absl::StatusOr<HotplugStatus> hotplug() override;
  absl::Status ReplaceDisk(const std::string& id, const std::filesystem::path& path) override;
  absl::Status SetMemoryLimit(uint64_t bytes) override;
  absl::Status SetFreePageHinting(Hinting hinting) override;
  absl::Status SetRateLimit(Traffic traffic, const std::string& id,
                            const RateLimit& limit) override {
    return devices_->SetRateLimit(traffic, id, limit);
  }

  // For `DialVsock`.
  absl::Status CallVsock(Fd socket, uint32_t port);
  // For a confinement that comes after those threads have started.
  absl::Status OnEachDevicesThread(absl::FunctionRef<absl::Status()> task) {
    return devices_->OnEachThread(task);
  }

  MachineConfig config() const override;
  MachineStats stats() const override;
  GuestMemory& memory() override { return memory_; }
  Pager* pager() override { return ram_->pager(); }

 private:
  KvmMachine(MachineConfig config, Blueprint blueprint, std::unique_ptr<DeviceSet> devices);

  // The steps of `Boot` and `Load`.
  RamRequest RequestForRam();
  absl::Status AddSlots(const snapshot::Id& generation);
  absl::Status AddSlotsOfANewGeneration();
  void NoteOrigin(const RamOrigin& origin);
  absl::Status ContinueMemoryFrom(const RamOrigin& origin);
  absl::Status BuildBoard(Kvm kvm);
  absl::Status PlugDevices();
  absl::Status RestoreState(const SavedState& state);

  // What the steps of one save, fork or migration have in common.
  struct Copying {
    std::function<absl::Status()> go_on;
    snapshot::LiveCopy copy;
    std::vector<DiskCopy> disks = {};
    bool keeps_relative_paths = false;
    bool is_for_a_fork = false;
  };
  // Lets one of those run at a time.
  class CopyingTurn {
   public:
    explicit CopyingTurn(KvmMachine& machine);
    CopyingTurn(const CopyingTurn&) = delete;
    CopyingTurn& operator=(const CopyingTurn&) = delete;
    ~CopyingTurn() { machine_.is_copying_ = false; }

   private:
    KvmMachine& machine_;
    const std::scoped_lock<std::mutex> lock_;
  };

  // The steps that they share. `verb` is as in "the machine cannot be saved".
  absl::Status CheckCanBeCopied(std::string_view verb) const;
  std::function<absl::Status()> UnlessStoppedOr(std::stop_token cancel) const;
  absl::StatusOr<std::vector<DiskInUse>> DisksInUse();
  absl::StatusOr<RamImage> ImageOfRam(const Copying& copying, bool with_a_log);
  // Holds the guest for the last round, and returns its state at that instant.
  absl::StatusOr<SavedState> FinishLiveCopy(Copying& copying);
  // During a freeze. It may write to guest memory, which is therefore copied afterwards.
  absl::StatusOr<SavedState> CaptureState(const Copying& copying);

  // The steps of `Save`.
  absl::Status SaveFrozen(const SnapshotFiles& files, const SaveOptions& options, Copying& copying);
  absl::Status SaveLive(const SnapshotFiles& files, const SaveOptions& options, Copying& copying);
  absl::Status PlanDisks(const SaveOptions& options, Copying& copying);
  absl::StatusOr<std::unique_ptr<snapshot::Draft>> BeginDraft(const SnapshotFiles& files,
                                                              const SaveOptions& options,
                                                              RamImage& ram, Copying& copying);
  absl::Status Commit(snapshot::Draft& draft, const SavedState& state, const SaveOptions& options,
                      RamImage& ram, const Copying& copying);
  absl::Status FillCache(const Copying& copying) const;

  // The steps of `Capture`.
  struct ForkLayer;
  absl::StatusOr<ForkLayer> BeginMemoryLayer(RamImage& ram, Copying& copying);
  absl::StatusOr<std::vector<ForkLayer>> BeginDiskLayers(Copying& copying);
  absl::Status ShareRamWith(const snapshot::MemoryImage& image, const RamImage& ram,
                            const Copying& copying);

  // The steps of `Migrate`.
  struct Departure;
  absl::Status Depart(Departure& departure);
  absl::StatusOr<Offer> PlanDeparture(Departure& departure,
                                      const std::optional<snapshot::Id>& snapshot);
  absl::StatusOr<OfferedDisk> PlanDisksDeparture(const DiskInUse& disk,
                                                 const std::optional<snapshot::Id>& snapshot,
                                                 Copying& copying) const;
  // These two give nothing unless the machine builds on that snapshot.
  absl::StatusOr<std::optional<std::vector<Extent>>> MemoryChangedSince(
      const snapshot::Id& snapshot, const RamImage& ram);
  std::optional<std::vector<Extent>> DiskChangedSince(const snapshot::Id& snapshot,
                                                      uint32_t number) const;
  std::optional<snapshot::Id> UnfinishedHandOver() const;
  absl::Status Rejoin(Departure& departure);
  absl::Status EndDeparture(Departure& departure, const absl::Status& result);

  // The steps of `Receive`.
  struct Arrival;
  static absl::Status MeetSource(Fd connection, Arrival& arrival);
  static absl::Status MakeMachineFor(const MachineConfig& host, Arrival& arrival);
  absl::Status BuildFor(Kvm kvm, Arrival& arrival);
  migration::Destination DestinationOf(Arrival& arrival);
  absl::Status TakeIn(Arrival& arrival);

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
  std::mutex copying_mutex_;
  std::atomic<bool> is_copying_ = false;
  snapshot::Id generation_ = {};
  migration::StatusBoard departure_board_;
  mutable Mutex resume_mutex_;
  // The migration that has the guest, until it is taken back.
  std::optional<snapshot::Id> unfinished_hand_over_ ABSL_GUARDED_BY(resume_mutex_);

  // Each part uses those above it, and so is destroyed before them.
  std::unique_ptr<Kvm> kvm_;
  GuestMemory memory_;
  DirtyLogging dirty_logging_{memory_};
  SnapshotSeries snapshots_{dirty_logging_, layout_};
  DiskSeries disk_series_;
  ForkSeries forks_{layout_};
  bool has_forked_ = false;
  Origin origin_;
  std::unique_ptr<RamBacking> ram_;
  std::unique_ptr<Vm> vm_;
  arch::Board board_;
  std::optional<KvmCounters> vm_counters_;
  std::vector<KvmCounters> vcpu_counters_;
  std::unique_ptr<DeviceSet> devices_;
  LifeCycle life_;
  Freezer freezer_{life_, *devices_};
  std::unique_ptr<migration::Target> incoming_;  // Of a machine that has arrived.
};

}  // namespace kvmcore
