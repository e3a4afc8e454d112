// Takes a machine's snapshot.
#include "base/status.h"
#include "cache/cached_image.h"
#include "machine/device_kinds.h"
#include "machine/kvm_machine.h"

namespace kvmcore {
namespace {

// A machine's disks are locked, and so are safe from any snapshot. These two files are not.
absl::Status CheckNotBootFiles(const SnapshotFiles& files, const HostBindings& host) {
  for (const std::filesystem::path& target : {files.state, files.memory}) {
    std::error_code ignored;
    if (equivalent(target, host.kernel, ignored) || equivalent(target, host.initrd, ignored)) {
      return InvalidArgument("{} is the machine's kernel or initrd; save elsewhere",
                             Quote(target.native()));
    }
  }
  return absl::OkStatus();
}

// What a restore gets unless it asks for more: a fresh overlay, and no image that it can do
// without.
DiskConfig AsForARestore(const DiskConfig& disk, const HeldDisk& held) {
  DiskConfig restored = disk;
  restored.overlay = !disk.read_only;
  restored.overlay_path.clear();
  if (held.stands_alone()) restored.path.clear();
  return restored;
}

}  // namespace

absl::Status KvmMachine::Save(const SnapshotFiles& files, const SaveOptions& options) {
  if (const std::optional<std::string> sharer = devices_->sharer_of_memory()) {
    return FailedPrecondition("the machine cannot be saved, because of {}", *sharer);
  }
  RETURN_IF_ERROR(CheckNotBootFiles(files, host_));
  ASSIGN_OR_RETURN(const auto to_cache, FreezeAndSave(files, options));
  if (to_cache) FillCache(to_cache).IgnoreError();  // The snapshot is whole without it.
  return absl::OkStatus();
}

// From the file, so that the two cannot differ, and while the guest runs again.
absl::Status KvmMachine::FillCache(std::shared_ptr<snapshot::MemoryImage> saved) const {
  if (!host_.cache || !cache::CachedImage::Suits(*saved)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto cached,
                   cache::CachedImage::Open(*host_.cache, std::move(saved), cache::Room::kIfFree));
  return cached->FillLayers(1, {}, [this] { return life_.CheckNotStopped(); });
}

absl::StatusOr<std::shared_ptr<snapshot::MemoryImage>> KvmMachine::FreezeAndSave(
    const SnapshotFiles& files, const SaveOptions& options) {
  ASSIGN_OR_RETURN(const snapshot::Id id, snapshot::NewId());
  const auto unless_stopped = [this] { return life_.CheckNotStopped(); };

  const Freeze freeze(freezer_);
  RETURN_IF_ERROR(freeze.status());
  ASSIGN_OR_RETURN(const std::vector<FrozenDisk> frozen, FrozenDisks());
  ASSIGN_OR_RETURN(const std::vector<DiskCopy> disks,
                   disk_series_.Plan(frozen, options, unless_stopped));
  ASSIGN_OR_RETURN(const SavedState state, CaptureState(options, disks));
  ASSIGN_OR_RETURN(const RamImage image, RamImage::Of(memory_, layout_, *ram_, unless_stopped));
  RETURN_IF_ERROR(
      snapshots_.Save(image, disks, {.id = id, .contents = Encode(state)}, files, options));

  std::error_code ignored;
  disk_series_.ContinueFrom(canonical(files.state, ignored), id, state.held_disks);
  TrackWritesTo(state.held_disks).IgnoreError();  // The next diff then holds them whole.

  // What a guest put in the cache would be memory beyond its limit.
  const bool fills_cache =
      host_.cache && host_.cache->size != 0 && !host_.swap.memory_limit && !options.plain;
  return fills_cache ? snapshots_.OpenLatest().value_or(nullptr) : nullptr;
}

absl::StatusOr<std::vector<FrozenDisk>> KvmMachine::FrozenDisks() {
  std::vector<FrozenDisk> frozen;
  for (const DiskConfig& config : config_.disks) {
    RETURN_IF_ERROR(
        devices_->With<BlockDevice>(config.id, "that disk", [&](const BlockDevice& disk) {
          frozen.push_back(
              {.has_overlay = config.overlay, .backend = disk.image(), .written = disk.written()});
          return absl::OkStatus();
        }));
  }
  return frozen;
}

absl::Status KvmMachine::TrackWritesTo(std::span<const HeldDisk> disks) {
  absl::Status status;
  for (const HeldDisk& held : disks) {
    status.Update(
        devices_->With<BlockDevice>(config_.disks[held.number].id, "that disk",
                                    [](BlockDevice& disk) { return disk.TrackWrites(); }));
  }
  return status;
}

absl::StatusOr<SavedState> KvmMachine::CaptureState(const SaveOptions& options,
                                                    std::span<const DiskCopy> disks) {
  MachineConfig present = config();
  if (!options.keep_relative_paths) {
    for (const auto& kind : DeviceKinds()) kind->MakePathsAbsolute(present);
  }
  std::vector<HeldDisk> held_disks;
  for (const DiskCopy& disk : disks) {
    held_disks.push_back(disk.record);
    DiskConfig& config = present.disks[disk.record.number];
    config = AsForARestore(config, disk.record);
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
