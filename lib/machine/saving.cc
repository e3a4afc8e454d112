// Takes a machine's snapshot.
#include "base/status.h"
#include "cache/cached_image.h"
#include "devices/pmem/kind.h"
#include "machine/kvm_machine.h"

namespace kvmcore {
namespace {

// Another round for so little would save the guest less than a millisecond or two.
constexpr uint64_t kFewEnoughForASave = 4_MiB;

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

}  // namespace

absl::Status KvmMachine::Save(const SnapshotFiles& files, const SaveOptions& options) {
  RETURN_IF_ERROR(CheckCanBeCopied("saved"));
  if (options.with_disks) RETURN_IF_ERROR(pmem::CheckCanBeShared(config_.pmem));
  if (options.live && options.plain) return InvalidArgument("a plain snapshot cannot be live");
  RETURN_IF_ERROR(CheckNotBootFiles(files, host_));

  const CopyingTurn turn(*this);
  Copying copying = {.go_on = UnlessStoppedOr(options.cancel),
                     .copy = snapshot::LiveCopy(options.progress),
                     .keeps_relative_paths = options.keep_relative_paths};
  RETURN_IF_ERROR(options.live ? SaveLive(files, options, copying)
                               : SaveFrozen(files, options, copying));
  if (!options.plain) FillCache(copying).IgnoreError();  // The snapshot is whole without it.
  return absl::OkStatus();
}

absl::Status KvmMachine::SaveFrozen(const SnapshotFiles& files, const SaveOptions& options,
                                    Copying& copying) {
  const Freeze freeze(freezer_);
  RETURN_IF_ERROR(freeze.status());
  RETURN_IF_ERROR(devices_->PrepareToSave());
  RETURN_IF_ERROR(PlanDisks(options, copying));
  ASSIGN_OR_RETURN(const SavedState state, CaptureState(copying));

  const bool logs = options.track_dirty_pages || snapshots_.is_logging();
  ASSIGN_OR_RETURN(RamImage ram, ImageOfRam(copying, logs));
  ASSIGN_OR_RETURN(const auto draft, BeginDraft(files, options, ram, copying));
  RETURN_IF_ERROR(copying.copy.TakeTheRest(/*room=*/0));
  return Commit(*draft, state, options, ram, copying);
}

absl::Status KvmMachine::SaveLive(const SnapshotFiles& files, const SaveOptions& options,
                                  Copying& copying) {
  RETURN_IF_ERROR(PlanDisks(options, copying));
  ASSIGN_OR_RETURN(RamImage ram, ImageOfRam(copying, /*with_a_log=*/true));
  ASSIGN_OR_RETURN(const auto draft, BeginDraft(files, options, ram, copying));
  RETURN_IF_ERROR(copying.copy.CatchUp(kFewEnoughForASave));
  RETURN_IF_ERROR(devices_->PrepareToSave());  // Now too, so that little is left for the freeze.
  ASSIGN_OR_RETURN(const SavedState state, FinishLiveCopy(copying));
  return Commit(*draft, state, options, ram, copying);
}

absl::Status KvmMachine::PlanDisks(const SaveOptions& options, Copying& copying) {
  ASSIGN_OR_RETURN(const std::vector<DiskInUse> disks, DisksInUse());
  ASSIGN_OR_RETURN(copying.disks, disk_series_.Plan(disks, options, copying.go_on));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<snapshot::Draft>> KvmMachine::BeginDraft(const SnapshotFiles& files,
                                                                        const SaveOptions& options,
                                                                        RamImage& ram,
                                                                        Copying& copying) {
  ASSIGN_OR_RETURN(SnapshotSeries::MemoryCopy memory, snapshots_.Plan(ram, files, options));
  ASSIGN_OR_RETURN(auto draft, snapshot::Draft::Begin(files, memory.plan));
  copying.copy.Add(ram, std::move(memory.extents), draft->memory());
  for (DiskCopy& disk : copying.disks) {
    ASSIGN_OR_RETURN(Sink* const sink, draft->AddDisk(disk.record.number, disk.plan));
    copying.copy.Add(disk.image, std::move(disk.extents), *sink);
  }
  return draft;
}

// The logs that the copy used go on from its last instant, and so serve the next diff.
absl::Status KvmMachine::Commit(snapshot::Draft& draft, const SavedState& state,
                                const SaveOptions& options, RamImage& ram, const Copying& copying) {
  RETURN_IF_ERROR(copying.go_on());
  ASSIGN_OR_RETURN(const snapshot::Id id, snapshot::NewId());
  ASSIGN_OR_RETURN(snapshot::Lineage lineage, draft.Commit({.id = id, .contents = Encode(state)}));

  const bool keeps_logging = options.track_dirty_pages || snapshots_.is_logging();
  snapshots_.NoteSaved(std::move(lineage), keeps_logging ? ram.ReleaseLog() : nullptr);
  disk_series_.ContinueFrom(draft.paths().state, id);
  for (const DiskCopy& disk : copying.disks) disk_series_.Track(disk.record, disk.image.log());
  return absl::OkStatus();
}

// From the file, so that the two cannot differ, and while the guest runs again.
absl::Status KvmMachine::FillCache(const Copying& copying) const {
  // What a guest put in the cache would be memory beyond its limit.
  if (!host_.cache || host_.cache->size == 0 || host_.swap.memory_limit) return absl::OkStatus();
  ASSIGN_OR_RETURN(auto saved, snapshots_.OpenLatest());
  if (!cache::CachedImage::Suits(*saved)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto cached,
                   cache::CachedImage::Open(host_.cache, std::move(saved), cache::Room::kIfFree));
  return cached->FillLayers(1, {}, copying.go_on);
}

}  // namespace kvmcore
