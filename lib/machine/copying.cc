// The steps that a save, a fork and a migration have in common.
#include "base/file.h"
#include "devices/block/block.h"
#include "devices/block/overlay_file.h"
#include "machine/device_kinds.h"
#include "machine/kvm_machine.h"

namespace kvmcore {
namespace {

// More last changes than this go straight to their files, and the guest waits for that.
constexpr uint64_t kMostSetAside = 256_MiB;

// What a restore gets unless it asks for more: a fresh overlay, and no image that it can do
// without.
DiskConfig AsForARestore(const DiskConfig& disk, const HeldDisk& held) {
  DiskConfig restored = disk;
  restored.overlay = !disk.read_only;
  restored.overlay_path.clear();
  if (held.stands_alone()) restored.path.clear();
  return restored;
}

// A fork's child is on the same host, so its overlay can be beside its parent's.
DiskConfig AsForAChild(const DiskConfig& disk, const HeldDisk& held) {
  DiskConfig child = AsForARestore(disk, held);
  if (disk.overlay_path.empty()) return child;
  std::error_code ignored;
  child.overlay_path = absolute(OverlayFile::DirectoryFor(disk.overlay_path), ignored) / "";
  return child;
}

// In the process that restores the guest, the same number would be some other file's.
void ForgetDescriptors(MachineConfig& config) {
  const auto forget = [](std::filesystem::path& path) {
    if (DescriptorOfPath(path)) path.clear();
  };
  for (DiskConfig& disk : config.disks) forget(disk.path);
  for (PmemConfig& file : config.pmem) forget(file.path);
}

}  // namespace

KvmMachine::CopyingTurn::CopyingTurn(KvmMachine& machine)
    : machine_(machine), lock_(machine.copying_mutex_) {
  machine_.is_copying_ = true;
  machine_.freezer_.ForgetLongestFreeze();
}

absl::Status KvmMachine::CheckCanBeCopied(std::string_view verb) const {
  if (const std::optional<std::string> sharer = devices_->sharer_of_memory()) {
    return FailedPrecondition("the machine cannot be {}, because of {}", verb, *sharer);
  }
  if (!incoming_ || incoming_->is_whole()) return absl::OkStatus();
  return FailedPrecondition("the machine cannot be {} until its post-copy has ended", verb);
}

std::function<absl::Status()> KvmMachine::UnlessStoppedOr(std::stop_token cancel) const {
  return [this, cancel = std::move(cancel)] {
    if (cancel.stop_requested()) return absl::CancelledError("the save was cancelled");
    return life_.CheckNotStopped();
  };
}

absl::StatusOr<std::vector<DiskInUse>> KvmMachine::DisksInUse() {
  std::vector<DiskInUse> disks;
  for (const DiskConfig& config : config_.disks) {
    RETURN_IF_ERROR(devices_->With<BlockDevice>(config.id, "that disk", [&](BlockDevice& disk) {
      disks.push_back({.number = static_cast<uint32_t>(disks.size()),
                       .has_overlay = config.overlay,
                       .backend = disk.image(),
                       .log = disk.StartWriteLog()});
      return absl::OkStatus();
    }));
  }
  return disks;
}

absl::StatusOr<RamImage> KvmMachine::ImageOfRam(const Copying& copying, bool with_a_log) {
  std::unique_ptr<DirtyLogging::Holder> log;
  if (with_a_log) {
    ASSIGN_OR_RETURN(log, dirty_logging_.Hold());
  }
  const RamImage::Parts parts = {
      .memory = memory_, .layout = layout_, .backing = *ram_, .go_on = copying.go_on};
  return RamImage::Of(parts, std::move(log));
}

absl::StatusOr<SavedState> KvmMachine::FinishLiveCopy(Copying& copying) {
  const uint64_t limit = memory_limit_;
  const uint64_t room = limit == 0 ? kMostSetAside : std::min(kMostSetAside, limit / 4);
  SavedState state;
  {
    const Freeze freeze(freezer_);
    RETURN_IF_ERROR(freeze.status());
    if (!copying.is_for_a_fork) RETURN_IF_ERROR(devices_->PrepareToSave());
    ASSIGN_OR_RETURN(state, CaptureState(copying));
    RETURN_IF_ERROR(copying.copy.TakeTheRest(room));
  }
  RETURN_IF_ERROR(copying.copy.Finish());
  return state;
}

absl::StatusOr<SavedState> KvmMachine::CaptureState(const Copying& copying) {
  MachineConfig present = config();
  if (!copying.keeps_relative_paths) {
    for (const auto& kind : DeviceKinds()) kind->MakePathsAbsolute(present);
  }
  if (!copying.is_for_a_fork) ForgetDescriptors(present);
  std::vector<HeldDisk> held_disks;
  for (const DiskCopy& disk : copying.disks) {
    held_disks.push_back(disk.record);
    DiskConfig& config = present.disks[disk.record.number];
    config = copying.is_for_a_fork ? AsForAChild(config, disk.record)
                                   : AsForARestore(config, disk.record);
  }
  const Blueprint blueprint = BlueprintOf(present);

  // The console's input goes on arriving. It is saved first, so that the board has its interrupt.
  UartState console = board_.console->Save();
  RETURN_IF_ERROR(board_.wiring->Settle());
  ASSIGN_OR_RETURN(arch::BoardState board, board_.chipset->Save(*kvm_, board_.vcpus));
  return SavedState{.architecture = std::string(arch::Name()),
                    .shape = blueprint.shape,
                    .former_bindings = blueprint.host.devices,
                    .board = std::move(board),
                    .console = std::move(console),
                    .devices = devices_->Save(),
                    .held_disks = std::move(held_disks)};
}

}  // namespace kvmcore
