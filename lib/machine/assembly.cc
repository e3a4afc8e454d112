// Puts a machine together, for a guest that boots or for one that was saved.
#include "base/bits.h"
#include "devices/block/block.h"
#include "devices/block/kind.h"
#include "machine/config_rules.h"
#include "machine/kvm_machine.h"

namespace kvmcore {
namespace {

// The guest reads this random number to learn that it is a clone. Its slot is in no snapshot.
absl::Status AddGenerationId(const snapshot::Id& generation, GuestMemory& memory) {
  ASSIGN_OR_RETURN(const HostMemory page, HostMemory::Anonymous(HostPageSize(), PageSize::kBase));
  std::ranges::copy(BytesOf(generation), page.data());
  return memory.Create(arch::GenerationIdPlace().base, page, {.kvm_only = true}).status();
}

absl::Status AnnounceNewGenerationId(Wiring& wiring) {
  ASSIGN_OR_RETURN(const EdgeLine interrupt, wiring.NewEdgeLine(arch::GenerationIdPlace().irq));
  interrupt();
  return absl::OkStatus();
}

// These cannot be opened from their records, as all other devices are.
absl::StatusOr<DeviceSet::Opened> AddDisksOnStores(const MachineConfig& config,
                                                   DeviceSet::Opened opened) {
  for (const DiskConfig& disk : config.disks) {
    const DeviceKey key = {.kind = std::string(block::Kind().name()), .id = disk.id};
    if (!disk.store || opened.contains(key)) continue;
    ASSIGN_OR_RETURN(opened[key], block::Kind().Open(disk));
  }
  return opened;
}

}  // namespace

absl::StatusOr<std::unique_ptr<KvmMachine>> KvmMachine::OpenDevices(
    const MachineConfig& config, const DeviceSet::Opened& opened) {
  Blueprint blueprint = BlueprintOf(config);
  ASSIGN_OR_RETURN(const DeviceSet::Opened with_stores, AddDisksOnStores(config, opened));
  ASSIGN_OR_RETURN(std::unique_ptr<DeviceSet> devices, DeviceSet::Open(blueprint, with_stores));
  return std::unique_ptr<KvmMachine>(
      new KvmMachine(config, std::move(blueprint), std::move(devices)));
}

KvmMachine::KvmMachine(MachineConfig config, Blueprint blueprint,
                       std::unique_ptr<DeviceSet> devices)
    : config_(std::move(config)),
      shape_(std::move(blueprint.shape)),
      host_(std::move(blueprint.host)),
      layout_(std::move(blueprint.layout)),
      memory_({.max_pinned_bytes =
                   GuestMemoryOptions().max_pinned_bytes + devices->max_pinned_bytes()}),
      devices_(std::move(devices)),
      life_(board_, {.vcpus = shape_.vcpus,
                     .kick_signal = host_.kick_signal,
                     .on_thread_start = host_.on_thread_start,
                     .warm_reset_means_panic = WarmResetMeansPanic(shape_.cmdline.value_or(""))}) {}

absl::Status KvmMachine::Boot(absl::StatusOr<Kvm> kvm) {
  ASSIGN_OR_RETURN(ram_, ChooseBacking(RequestForRam()));
  RETURN_IF_ERROR(AddSlotsOfANewGeneration());
  if (host_.track_dirty_pages) RETURN_IF_ERROR(snapshots_.StartTracking());

  const BootSource source = {
      .kernel = host_.kernel, .initrd = host_.initrd, .cmdline = shape_.cmdline.value_or("")};
  const arch::Platform platform = {.vcpus = shape_.vcpus,
                                   .ram_size = shape_.memory,
                                   .mmio_devices = devices_->mmio_devices(),
                                   .keyboard = shape_.keyboard};
  ASSIGN_OR_RETURN(const LoadedKernel kernel, arch::LoadGuest(source, platform, memory_));

  RETURN_IF_ERROR(kvm.status());
  if (kernel.image.is_linux) RETURN_IF_ERROR(CheckHostForLinux(config_));
  RETURN_IF_ERROR(CheckHost(*kvm, config_));

  RETURN_IF_ERROR(BuildBoard(*std::move(kvm)));
  RETURN_IF_ERROR(PlugDevices());
  return arch::EnterKernel(board_, kernel);
}

absl::Status KvmMachine::Load(Kvm kvm, const SavedState& state, const RamOrigin& origin) {
  RETURN_IF_ERROR(CheckHost(kvm, config_));

  // The memory. Unless the restore is eager, none of it is read until it is touched.
  ASSIGN_OR_RETURN(ram_, ChooseBacking(RequestForRam(), origin));
  RETURN_IF_ERROR(AddSlotsOfANewGeneration());
  // Logging starts before KVM has the slots, since changing them there is slow.
  RETURN_IF_ERROR(ContinueMemoryFrom(origin));

  // The same hardware as a guest that boots would get.
  RETURN_IF_ERROR(BuildBoard(std::move(kvm)));
  RETURN_IF_ERROR(PlugDevices());

  if (origin.options.advance_clock) {
    SavedState advanced = state;
    RETURN_IF_ERROR(arch::AdvanceClock(advanced.board));
    RETURN_IF_ERROR(RestoreState(advanced));
  } else {
    RETURN_IF_ERROR(RestoreState(state));
  }
  return AnnounceNewGenerationId(*board_.wiring);
}

void KvmMachine::NoteOrigin(const RamOrigin& origin) {
  if (!origin.image) return;
  const Image* cached = ram_->cheap_origin();
  const Image& to_compare = cached != nullptr ? *cached : *origin.image;
  const bool has_loaded_it_all = origin.options.eager || ram_->has_reserved_pages();
  if (!has_loaded_it_all) origin_.Set(origin.image, to_compare);

  // Children build on our origin if they can share it as we do, or if we have no room to copy it
  // for them.
  const bool is_a_base_for_forks =
      (origin.image->is_of_a_fork() || cached != nullptr || host_.swap.memory_limit) &&
      !origin.image->is_supplied() &&
      std::ranges::none_of(origin.image->files(), &snapshot::MemoryFile::is_plain);
  if (is_a_base_for_forks) forks_.StartFrom(origin.image, to_compare);
}

absl::Status KvmMachine::ContinueMemoryFrom(const RamOrigin& origin) {
  NoteOrigin(origin);
  if (origin.image && (origin.image->is_of_a_fork() || origin.image->is_supplied())) {
    snapshots_.ContinueFromUnsaved();
    return absl::OkStatus();
  }
  if (origin.image) snapshots_.ContinueFrom(origin.image->lineage());
  if (!origin.options.track_dirty_pages) return absl::OkStatus();
  const Image* cached = ram_->cheap_origin();
  if (cached == nullptr) return snapshots_.StartTracking();
  snapshots_.TrackByComparing(*cached);
  return absl::OkStatus();
}

absl::Status KvmMachine::ContinueDisksFrom(const std::filesystem::path& state,
                                           const snapshot::Id& id,
                                           std::span<const SavedDisk> disks) {
  disk_series_.ContinueFrom(state, id);
  for (const SavedDisk& saved : disks) {
    const auto track = [&](BlockDevice& disk) {
      // None of the three takes from the log, so they can share it.
      const std::shared_ptr<WriteLog> since = disk.StartWriteLog();
      if (!state.empty()) disk_series_.Track(saved.record, since);
      if (!saved.image->is_supplied()) forks_.StartFrom(saved, since);
      origin_.Set(saved, since);
      return absl::OkStatus();
    };
    const std::string& disk_id = config_.disks[saved.record.number].id;
    RETURN_IF_ERROR(devices_->With<BlockDevice>(disk_id, "that disk", track));
  }
  return absl::OkStatus();
}

RamRequest KvmMachine::RequestForRam() {
  return {.memory = memory_,
          .size = layout_.size,
          .page_size = shape_.page_size,
          .is_shared = devices_->sharer_of_memory().has_value(),
          .swap = host_.swap,
          .cache = host_.cache,
          .on_failure = [this](const absl::Status& error) { life_.Finish(error); },
          .on_warning = [this](const absl::Status& warning) { Warn(warning); }};
}

absl::Status KvmMachine::AddSlotsOfANewGeneration() {
  ASSIGN_OR_RETURN(const snapshot::Id generation, snapshot::NewId());
  return AddSlots(generation);
}

// The hot-pluggable region gets its slots from its device.
absl::Status KvmMachine::AddSlots(const snapshot::Id& generation) {
  for (const RamLayout::Part& part : layout_.boot) {
    const HostMemory pages = ram_->host().Slice(part.offset, part.guest.size);
    RETURN_IF_ERROR(memory_.Create(part.guest.start, pages).status());
  }
  generation_ = generation;
  return AddGenerationId(generation, memory_);
}

absl::Status KvmMachine::BuildBoard(Kvm kvm) {
  kvm_ = std::make_unique<Kvm>(std::move(kvm));
  ASSIGN_OR_RETURN(vm_, Vm::Create(*kvm_, memory_, {.memory_end = layout_.end}));
  const arch::BoardConfig board = {.vcpus = shape_.vcpus,
                                   .console = host_.console,
                                   .async_page_faults = host_.async_page_faults,
                                   .user_its = shape_.its == ItsKind::kUser,
                                   .cpu_baselines = config_.cpu_baselines,
                                   .cpu_modifiers = config_.cpu_modifiers,
                                   .smt = shape_.smt,
                                   .on_boot_timer = config_.on_boot_timer,
                                   .memory_end = layout_.end,
                                   .memory = memory_,
                                   .supervisor = life_};
  ASSIGN_OR_RETURN(board_, arch::BuildBoard(*kvm_, *vm_, board));

  vm_counters_.emplace(vm_->fd());
  for (const auto& vcpu : board_.vcpus) vcpu_counters_.emplace_back(vcpu->fd());
  return absl::OkStatus();
}

absl::Status KvmMachine::PlugDevices() {
  const RamLayout::Part& spare = layout_.hotplug;
  const SpareRam spare_ram = {
      .memory = memory_,
      .managed = ram_->managed(),
      .address = spare.guest.start,
      .host = ram_->host().Slice(spare.offset, spare.guest.size),
      .slot_flags = [this] { return dirty_logging_.flags_for_a_new_slot(); }};
  // As a loss of data whatever its cause, since a lack of resources tells an embedder of a pause.
  const auto on_error = [this](const absl::Status& error) {
    if (absl::IsAborted(error) && origin_.has_supplied_disks()) {
      life_.Finish(WithContext("a disk is lost", error));
      return;
    }
    Warn(absl::DataLossError(error.message()));
  };
  const auto on_no_room = [this](const absl::Status& error) {
    life_.PauseWithoutWaiting();
    NoteIfRunning();
    Warn(WithCure(error, "the guest is paused, and goes on when it is resumed with room to write"));
  };
  const Surroundings surroundings = {.spare_ram = spare_ram,
                                     .on_error = on_error,
                                     .on_no_room = on_no_room,
                                     .metadata = config_.metadata,
                                     .device_memory = layout_.device_memory};
  const virtio::Environment environment = {.memory = memory_,
                                           .pager = ram_->pager(),
                                           .managed = ram_->managed(),
                                           .on_failure = host_.on_device_failure};
  RETURN_IF_ERROR(devices_->Plug(board_, environment, surroundings));

  if (!host_.on_thread_start) return absl::OkStatus();
  return devices_->OnEachThread(host_.on_thread_start);
}

// The devices come before the board, whose tables may be in memory that virtio-mem plugs. Slots
// that it plugs count as written, though they hold just what the snapshot does.
absl::Status KvmMachine::RestoreState(const SavedState& state) {
  RETURN_IF_ERROR(devices_->Restore(state.devices));
  RETURN_IF_ERROR(snapshots_.ForgetChangesSoFar());
  RETURN_IF_ERROR(board_.chipset->Restore(*kvm_, board_.vcpus, state.board));
  return board_.console->Restore(state.console);
}

}  // namespace kvmcore
