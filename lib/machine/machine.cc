// Assembles a machine from its parts.
#include "kvmcore/machine/machine.h"

#include "arch/arch.h"
#include "base/status.h"
#include "kvm/counters.h"
#include "machine/config_rules.h"
#include "machine/device_set.h"
#include "machine/guest_ram.h"
#include "machine/life_cycle.h"
#include "machine/snapshot_contents.h"

namespace kvmcore {
namespace {

// A restore may run in another directory.
void MakePathsAbsolute(MachineConfig& config) {
  std::error_code ignored;
  for (DiskConfig& disk : config.disks) disk.path = absolute(disk.path, ignored);
  if (config.vsock) config.vsock->socket = absolute(config.vsock->socket, ignored);
}

// Its disks are locked, and so are safe from any machine's snapshot. These two are not.
absl::Status CheckNotBootFiles(const SnapshotFiles& files, const MachineConfig& config) {
  for (const std::filesystem::path& target : {files.state, files.memory}) {
    std::error_code ignored;
    if (equivalent(target, config.kernel, ignored) || equivalent(target, config.initrd, ignored)) {
      return InvalidArgument("{} is the machine's kernel or initrd; save elsewhere",
                             Quote(target.native()));
    }
  }
  return absl::OkStatus();
}

class KvmMachine final : public Machine {
 public:
  KvmMachine(const MachineConfig& config, std::unique_ptr<DeviceSet> devices)
      : config_(config),
        memory_({.max_pinned_bytes =
                     GuestMemoryOptions().max_pinned_bytes + devices->max_pinned_bytes()}),
        devices_(std::move(devices)),
        life_(board_, config_) {}

  // The vCPUs and devices stop before the pager does, or they would read zeros. The vCPUs are
  // closed after it, since closing one waits for its asynchronous faults.
  ~KvmMachine() override {
    closing_ = true;
    Stop();
    life_.Wait().IgnoreError();
    devices_.reset();
    ram_.reset();
  }

  absl::Status Boot(absl::StatusOr<Kvm> kvm) {
    RETURN_IF_ERROR(AddMemory(nullptr));
    ram_->BeginDiffFromOrigin();
    ASSIGN_OR_RETURN(
        const LoadedKernel kernel,
        arch::LoadGuest({config_.kernel, config_.initrd, config_.cmdline.value_or("")},
                        {config_.vcpus, config_.memory, devices_->mmio_devices(), config_.keyboard},
                        memory_));
    // Only now, so that bad input gets the same answer on every host.
    RETURN_IF_ERROR(kvm.status());
    RETURN_IF_ERROR(CheckHost(*kvm, config_, kernel.image.is_linux));
    RETURN_IF_ERROR(Assemble(*std::move(kvm)));
    return arch::EnterKernel(board_, kernel);
  }

  absl::Status Load(Kvm kvm, const SavedState& state, const RamOrigin& origin) {
    RETURN_IF_ERROR(CheckHost(kvm, config_, false));
    RETURN_IF_ERROR(AddMemory(&origin));
    RETURN_IF_ERROR(Assemble(std::move(kvm)));
    // First, since KVM's tables may be in memory that a device plugs. KVM also writes to them.
    RETURN_IF_ERROR(devices_->Restore(state.devices));
    ram_->BeginDiffFromOrigin();
    RETURN_IF_ERROR(board_.chipset->Restore(*kvm_, board_.vcpus, state.board));
    RETURN_IF_ERROR(board_.console->Restore(state.console));
    ASSIGN_OR_RETURN(const EdgeLine announce_generation,
                     board_.wiring->NewEdgeLine(arch::GenerationIdPlace().irq));
    announce_generation();
    return absl::OkStatus();
  }

  absl::Status Save(const SnapshotFiles& files, const SaveOptions& options) override {
    RETURN_IF_ERROR(CheckNotBootFiles(files, config_));
    const MutexLock lock(save_mutex_);
    return life_.WhileAtRest([&] {
      SetSaving(true);
      absl::Status status = SaveAtRest(files, options);
      SetSaving(false);
      ReleaseDevices();
      return status;
    });
  }

  absl::Status Start() override {
    const MutexLock lock(save_mutex_);
    RETURN_IF_ERROR(life_.Start());
    ReleaseDevices();
    return absl::OkStatus();
  }
  absl::StatusOr<StopReason> Wait() override {
    absl::StatusOr<StopReason> outcome = life_.Wait();
    RETURN_IF_ERROR(ram_->backing().CheckFile());  // The cause of whatever KVM had to say.
    return outcome;
  }
  void Pause() override { life_.Pause(); }
  void Resume() override {
    life_.Resume();
    ReleaseDevices();
  }
  void Stop() override {
    life_.Finish(StopReason::kStopped);
    if (ram_) ram_->backing().OnStop([this] { return HasEnded(); });
  }
  MachineState state() const override { return life_.state(); }

  size_t SendToConsole(std::string_view input) override { return board_.console->Send(input); }
  absl::Status SendCtrlAltDel() override {
    if (!config_.keyboard) return FailedPrecondition("the machine was made without a keyboard");
    return board_.chipset->SendCtrlAltDel();
  }
  absl::Status SetBalloon(uint64_t bytes) override {
    RETURN_IF_ERROR(CheckLimits({.memory = config_.memory, .balloon = BalloonConfig{bytes}}));
    return devices_->SetBalloon(bytes);
  }
  absl::Status SetBalloonStatsInterval(std::chrono::seconds interval) override {
    return devices_->SetBalloonStatsInterval(interval);
  }
  absl::StatusOr<BalloonStatus> balloon() override { return devices_->balloon(); }
  absl::Status SetHotplug(uint64_t bytes) override { return devices_->SetHotplug(bytes); }
  absl::StatusOr<HotplugStatus> hotplug() override { return devices_->hotplug(); }
  absl::Status ReplaceDisk(const std::string& id, const std::filesystem::path& path) override {
    return devices_->ReplaceDisk(id, path);
  }
  absl::Status SetMemoryLimit(uint64_t bytes) override {
    if (!config_.memory_limit)
      return FailedPrecondition("the machine was made without a memory limit");
    RETURN_IF_ERROR(CheckLimits({.memory_limit = bytes}));
    RETURN_IF_ERROR(ram_->pager()->SetLimit(bytes));
    memory_limit_ = bytes;
    return absl::OkStatus();
  }

  MachineConfig config() const override {
    MachineConfig config = config_;
    if (config.memory_limit) config.memory_limit = memory_limit_;
    if (config.page_size == PageSize::kHuge && !ram_->backing().has_reserved_pages()) {
      config.page_size = PageSize::kBase;
    }
    devices_->Describe(config);
    return config;
  }
  MachineStats stats() const override {
    MachineStats stats;
    {
      const MemoryView view = memory_.View();
      stats.slots = view.slot_count();
      stats.slot_bytes = view.total_bytes();
      stats.slot_generation = view.generation();
    }
    if (Pager* pager = ram_->pager()) stats.pager = pager->stats();
    devices_->AddStats(stats);
    stats.its = board_.chipset->its_stats();
    stats.its_pauses = board_.chipset->its_pauses();
    for (size_t i = 0; i < counters_.size(); ++i)
      counters_[i].AddTo(i == 0 ? stats.kvm_vm : stats.kvm_vcpus);
    return stats;
  }
  GuestMemory& memory() override { return memory_; }
  Pager* pager() override { return ram_->pager(); }

 private:
  // With the VM generation id, which is new in every machine and in no snapshot.
  absl::Status AddMemory(const RamOrigin* origin) {
    ASSIGN_OR_RETURN(ram_,
                     GuestRam::Create(memory_, config_, origin,
                                      [this](const absl::Status& error) { life_.Finish(error); }));
    ASSIGN_OR_RETURN(const HostMemory page, HostMemory::Anonymous(HostPageSize(), PageSize::kBase));
    ASSIGN_OR_RETURN(const snapshot::Id generation, snapshot::NewId());
    std::ranges::copy(BytesOf(generation), page.data());
    return memory_.Create(arch::GenerationIdPlace().base, page, {.kvm_only = true}).status();
  }

  bool HasEnded() {
    const MutexLock lock(mutex_);
    return !closing_ && !saving_ && !life_.has_threads();
  }

  void Warn(const absl::Status& warning) const {
    if (config_.on_warning) config_.on_warning(warning);
  }

  void PauseForRoom(const absl::Status& error) {
    life_.PauseWithoutWaiting();
    Warn(WithCure(error, "the guest is paused, and goes on when it is resumed with room to write"));
  }

  void SetSaving(bool saving) {
    const MutexLock lock(mutex_);
    saving_ = saving;
  }

  // Suspended devices go on only once the guest runs and no snapshot is being taken. So a paused
  // machine gives the same snapshot twice.
  void ReleaseDevices() {
    const MutexLock lock(mutex_);
    if (saving_ || life_.state() != MachineState::kRunning) return;
    ram_->backing().OnGuestStart();
    devices_->Resume();
  }

  // Each step may write what the later ones save.
  absl::Status SaveAtRest(const SnapshotFiles& files, const SaveOptions& options) {
    SavedState state = {std::string(arch::Name()), config(), {}, {}, {}, {}};
    if (!options.keep_relative_paths) MakePathsAbsolute(state.config);
    RETURN_IF_ERROR(devices_->Suspend(state));
    state.console = board_.console->Save();
    RETURN_IF_ERROR(board_.wiring->Settle());
    ASSIGN_OR_RETURN(state.board, board_.chipset->Save(*kvm_, board_.vcpus));
    ASSIGN_OR_RETURN(const snapshot::Id id, snapshot::NewId());
    return ram_->Save(files, {id, Encode(state)}, options,
                      [this] { return life_.CheckNotStopped(); });
  }

  absl::Status Assemble(Kvm opened) {
    kvm_ = std::make_unique<Kvm>(std::move(opened));
    const Kvm& kvm = *kvm_;
    ASSIGN_OR_RETURN(vm_, Vm::Create(kvm, memory_, {ram_->layout().end}));
    ASSIGN_OR_RETURN(board_,
                     arch::BuildBoard(kvm, *vm_,
                                      {config_.vcpus, config_.console, config_.async_page_faults,
                                       config_.its == ItsKind::kUser, memory_, life_}));
    counters_.emplace_back(vm_->fd());
    for (const std::unique_ptr<Vcpu>& vcpu : board_.vcpus) counters_.emplace_back(vcpu->fd());
    // Only a pause is to be reported as a want of resources.
    const auto on_error = [this](const absl::Status& error) {
      Warn(absl::DataLossError(error.message()));
    };
    const DiskListener disk_listener = {
        .on_error = on_error, .on_full = std::bind_front(&KvmMachine::PauseForRoom, this)};
    RETURN_IF_ERROR(devices_->Plug(board_, {memory_, ram_->pager(), config_.on_device_failure},
                                   ram_->HotplugRegion(), disk_listener));
    if (!config_.on_thread_start) return absl::OkStatus();
    return devices_->OnEachThread(config_.on_thread_start);
  }

  const MachineConfig config_;
  std::atomic<uint64_t> memory_limit_ = config_.memory_limit.value_or(0);
  std::atomic<bool> closing_ = false;
  Mutex save_mutex_;
  Mutex mutex_;
  bool saving_ ABSL_GUARDED_BY(mutex_) = false;
  // Each uses those above it, and so is destroyed before them.
  std::unique_ptr<Kvm> kvm_;
  GuestMemory memory_;
  std::unique_ptr<GuestRam> ram_;
  std::unique_ptr<Vm> vm_;
  arch::Board board_;
  std::vector<KvmCounters> counters_;  // The VM's, and then each vCPU's.
  std::unique_ptr<DeviceSet> devices_;
  LifeCycle life_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Machine>> Machine::Create(const MachineConfig& config) {
  if (config.kernel.empty()) return InvalidArgument("no kernel was given");
  absl::StatusOr<Kvm> kvm = Kvm::Open();
  ASSIGN_OR_RETURN(const MachineConfig resolved, Resolve(config, kvm));
  RETURN_IF_ERROR(CheckIds(resolved));
  ASSIGN_OR_RETURN(std::unique_ptr<DeviceSet> devices, DeviceSet::Open(resolved));
  auto machine = std::make_unique<KvmMachine>(resolved, std::move(devices));
  RETURN_IF_ERROR(machine->Boot(std::move(kvm)));
  return machine;
}

absl::StatusOr<std::unique_ptr<Machine>> Machine::Restore(const Snapshot& snapshot,
                                                          const MachineConfig& config,
                                                          const RestoreOptions& options) {
  const SavedState& state = snapshot.contents_->state;
  if (state.architecture != arch::Name()) {
    return FailedPrecondition("the snapshot is for {}, but this host is {}",
                              Quote(state.architecture), arch::Name());
  }
  absl::StatusOr<Kvm> kvm = Kvm::Open();
  RETURN_IF_ERROR(kvm.status());
  ASSIGN_OR_RETURN(MachineConfig resolved, Resolve(config, kvm));
  resolved.kernel = resolved.initrd = "";
  resolved.cmdline = state.config.cmdline;
  for (size_t i = 0; i < std::min(config.networks.size(), state.config.networks.size()); ++i) {
    if (!config.networks[i].mac) resolved.networks[i].mac = state.config.networks[i].mac;
  }
  if (CheckIds(state.config).ok()) RETURN_IF_ERROR(CheckIds(resolved));  // Older ones may share.
  RETURN_IF_ERROR(CheckSameShape(state.config, resolved));
  ASSIGN_OR_RETURN(std::unique_ptr<DeviceSet> devices, DeviceSet::Open(resolved));
  auto machine = std::make_unique<KvmMachine>(resolved, std::move(devices));
  RETURN_IF_ERROR(machine->Load(*std::move(kvm), state, {snapshot.contents_->image, options}));
  return machine;
}

absl::StatusOr<StopReason> Machine::Run() {
  RETURN_IF_ERROR(Start());
  return Wait();
}

}  // namespace kvmcore
