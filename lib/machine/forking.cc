// Captures a running machine in nameless files, from which its children are restored.
#include <thread>

#include "cache/layer_draft.h"
#include "cache/plan.h"
#include "devices/block/overlay_file.h"
#include "devices/pmem/kind.h"
#include "machine/kvm_machine.h"
#include "machine/snapshot_contents.h"

namespace kvmcore {
namespace {

// Copying this much holds the guest for some tens of milliseconds, and a round to shorten that
// would keep the child waiting for as long again.
constexpr uint64_t kFewEnoughForAFork = 64_MiB;
// The parent changes over to the shared pages this much at a time, each in a freeze of its own.
constexpr uint64_t kSharedAtOnce = 32_MiB;

absl::Status CheckNoPlainDisks(const MachineConfig& config) {
  for (const DiskConfig& disk : config.disks) {
    if (disk.overlay || disk.read_only) continue;
    return FailedPrecondition(
        "a child would write to the image of disk {}; start the parent with an overlay on it",
        Quote(disk.id));
  }
  return absl::OkStatus();
}

// The windows that children map from the image's one file, but for those that the parent is busy
// writing, which it would only have to copy again. They come in runs of at most `kSharedAtOnce`.
std::vector<Extent> WindowsWorthSharing(const snapshot::MemoryImage& image,
                                        std::vector<Extent> changes) {
  const std::vector<Extent> widened = cache::WidenForMapping(std::move(changes), image.size());
  std::vector<Extent> runs;
  const std::vector<cache::PlannedWindow> windows = cache::PlanWindows(image);
  for (const cache::PlannedWindow& planned : windows) {
    const Extent window = {.offset = planned.offset, .size = kWindowSize};
    const auto change = std::ranges::upper_bound(widened, window.offset, {}, &Extent::end);
    const bool is_rewritten =
        change != widened.end() && change->offset <= window.offset && change->end() >= window.end();
    if (!planned.layer || is_rewritten) continue;
    const bool goes_on_with_the_last =
        !runs.empty() && runs.back().end() == window.offset && runs.back().size < kSharedAtOnce;
    if (goes_on_with_the_last) {
      runs.back().size += kWindowSize;
    } else {
      runs.push_back(window);
    }
  }
  // Each run is a mapping, and Linux allows a process only so many.
  runs.resize(std::min(runs.size(), cache::CachedImage::kMaxWindows));
  return runs;
}

}  // namespace

struct KvmMachine::ForkLayer {
  std::unique_ptr<cache::LayerDraft> draft;
  ForkSeries::Layers below;
};

absl::StatusOr<Snapshot> KvmMachine::Capture(const ForkOptions& options) {
  RETURN_IF_ERROR(CheckCanBeCopied("forked"));
  RETURN_IF_ERROR(CheckNoPlainDisks(config_));
  RETURN_IF_ERROR(pmem::CheckCanBeShared(config_.pmem));
  ASSIGN_OR_RETURN(const snapshot::Id id, snapshot::NewId());

  const CopyingTurn turn(*this);
  if (UnfinishedHandOver()) {
    return FailedPrecondition(
        "the machine cannot be forked, since it has been handed over; finish the move, or end the "
        "target and take the guest back");
  }
  Copying copying = {.go_on = UnlessStoppedOr(options.cancel),
                     .copy = snapshot::LiveCopy(options.progress),
                     .is_for_a_fork = true};
  ASSIGN_OR_RETURN(std::vector<ForkLayer> disk_layers, BeginDiskLayers(copying));
  ASSIGN_OR_RETURN(RamImage ram, ImageOfRam(copying, /*with_a_log=*/true));
  ASSIGN_OR_RETURN(ForkLayer memory_layer, BeginMemoryLayer(ram, copying));
  RETURN_IF_ERROR(copying.copy.CatchUp(kFewEnoughForAFork));
  ASSIGN_OR_RETURN(const SavedState state, FinishLiveCopy(copying));
  RETURN_IF_ERROR(copying.go_on());

  ASSIGN_OR_RETURN(const auto memory,
                   memory_layer.draft->Finish(id, std::move(memory_layer.below)));
  SnapshotInternals::Images disks;
  for (ForkLayer& layer : disk_layers) {
    ASSIGN_OR_RETURN(disks.emplace_back(), layer.draft->Finish(id, std::move(layer.below)));
  }

  // The logs that the copy used go on from its last instant, and so serve the next fork.
  forks_.NoteForked(memory, ram.ReleaseLog());
  for (size_t i = 0; i < disks.size(); ++i) {
    const DiskCopy& copy = copying.disks[i];
    forks_.NoteForked({.record = copy.record, .image = disks[i]}, copy.image.log());
  }
  ShareRamWith(*memory, ram, copying)
      .IgnoreError();  // The parent then only keeps pages of its own.
  // A guest that is forked only once gets its huge pages back, if its page tables can tell what it
  // writes. One that is forked again is likely to be so often.
  const bool is_the_first = !std::exchange(has_forked_, true);
  if (is_the_first && (ram_->can_share() || ram_->cheap_origin() != nullptr)) forks_.StopLogging();
  return SnapshotInternals::Assemble({.id = id, .contents = Encode(state)}, memory, disks);
}

// Under a memory limit it is beside the swap file, since it would be memory beyond that limit.
absl::StatusOr<KvmMachine::ForkLayer> KvmMachine::BeginMemoryLayer(RamImage& ram,
                                                                   Copying& copying) {
  ASSIGN_OR_RETURN(snapshot::LayerStack::Plan plan, forks_.PlanMemory(ram));
  const std::filesystem::path directory = host_.swap.memory_limit ? host_.swap.directory : "";
  ASSIGN_OR_RETURN(auto draft, cache::LayerDraft::Begin(
                                   directory, {.size = ram.size(), .diff = !plan.below.empty()}));
  copying.copy.Add(ram, std::move(plan.extents), *draft);
  return ForkLayer{.draft = std::move(draft), .below = std::move(plan.below)};
}

// Each is beside its overlay, since it can be as large.
absl::StatusOr<std::vector<KvmMachine::ForkLayer>> KvmMachine::BeginDiskLayers(Copying& copying) {
  ASSIGN_OR_RETURN(const std::vector<DiskInUse> disks, DisksInUse());
  std::vector<ForkLayer> layers;
  for (const DiskInUse& disk : disks) {
    const bool is_just_its_image = disk.backend->base() == disk.backend.get();
    if (is_just_its_image) continue;
    ASSIGN_OR_RETURN(DiskCopy copy, DiskCopy::Of(disk, copying.go_on));
    ASSIGN_OR_RETURN(ForkSeries::Layers below, forks_.PlanDisk(*disk.backend, copy));
    const std::filesystem::path& overlay = config_.disks[disk.number].overlay_path;
    ASSIGN_OR_RETURN(auto draft,
                     cache::LayerDraft::Begin(OverlayFile::DirectoryFor(overlay), copy.plan));
    copying.disks.push_back(std::move(copy));
    layers.push_back({.draft = std::move(draft), .below = std::move(below)});
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    DiskCopy& copy = copying.disks[i];
    copying.copy.Add(copy.image, std::move(copy.extents), *layers[i].draft);
  }
  return layers;
}

// After a fork that has copied all of the memory, the host would otherwise have it twice.
absl::Status KvmMachine::ShareRamWith(const snapshot::MemoryImage& image, const RamImage& ram,
                                      const Copying& copying) {
  const snapshot::MemoryFile& file = image.files()[0];
  if (!ram_->can_share() || image.files().size() != 1 || !file.is_in_memory()) {
    return absl::OkStatus();
  }
  for (const Extent& windows : WindowsWorthSharing(image, ram.all_changes_taken())) {
    RETURN_IF_ERROR(copying.go_on());
    std::chrono::nanoseconds held;
    {
      const Freeze freeze(freezer_);
      RETURN_IF_ERROR(freeze.status());
      RETURN_IF_ERROR(ram_->ShareWith(file.file(), windows));
      held = freeze.age();
    }
    // Or the guest would see one long pause.
    if (state() == MachineState::kRunning) std::this_thread::sleep_for(held / 2);
  }
  return absl::OkStatus();
}

}  // namespace kvmcore
