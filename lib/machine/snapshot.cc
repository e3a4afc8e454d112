#include "kvmcore/machine/snapshot.h"

#include <bit>

#include "cache/cached_image.h"
#include "devices/block/block.h"
#include "devices/block/image_check.h"
#include "machine/blueprint.h"
#include "machine/disks/export.h"
#include "machine/disks/saved_layer.h"
#include "machine/snapshot_contents.h"
#include "snapshot/copy.h"
#include "snapshot/draft.h"

namespace kvmcore {
namespace {

absl::Status DecodeInto(const std::string& bytes, SavedState& state, MachineConfig& config) {
  ASSIGN_OR_RETURN(state, Decode(bytes));
  return ApplyShape(state.shape, state.former_bindings, config);
}

absl::Status CheckHasMemory(const std::shared_ptr<snapshot::MemoryImage>& image) {
  return image ? absl::OkStatus()
               : FailedPrecondition("the snapshot was opened without its memory");
}

// For a `SnapshotInfo` or a `SnapshotDisk`.
template <typename Info>
void CountBytes(const snapshot::MemoryFile& file, Info& info) {
  for (const snapshot::Chunk& chunk : file.chunks()) {
    info.data_bytes += std::popcount(chunk.data) * kFrameSize;
    info.stored_bytes += chunk.size;
  }
}

}  // namespace

absl::StatusOr<Snapshot> Snapshot::Open(const SnapshotFiles& files) {
  auto contents = std::make_shared<Contents>();
  ASSIGN_OR_RETURN(contents->file, snapshot::ReadState(files.state));
  contents->file_time = ModificationTime(files.state);
  const snapshot::State& file = contents->file;

  absl::Status decoded = DecodeInto(file.contents, contents->state, contents->config);
  decoded.Update(CheckHeldDisks(contents->state.held_disks, contents->config.disks.size()));
  if (!decoded.ok()) {
    return WithContext("cannot use state file " + Quote(files.state.native()), decoded);
  }
  if (!files.memory.empty()) {
    ASSIGN_OR_RETURN(contents->image,
                     snapshot::MemoryImage::Open(files.memory, file.id, file.catalogue));
  }
  std::error_code ignored;
  if (!contents->state.held_disks.empty()) contents->file_path = canonical(files.state, ignored);
  for (const HeldDisk& disk : contents->state.held_disks) {
    ASSIGN_OR_RETURN(contents->disks.emplace_back(),
                     SavedDisk::Open(disk, contents->file_path, file.id));
  }
  return Snapshot(std::move(contents));
}

absl::StatusOr<Snapshot> SnapshotInternals::Assemble(snapshot::State state,
                                                     std::shared_ptr<snapshot::MemoryImage> memory,
                                                     const Images& disks) {
  auto contents = std::make_shared<Snapshot::Contents>();
  contents->file = std::move(state);
  contents->image = std::move(memory);
  RETURN_IF_ERROR(DecodeInto(contents->file.contents, contents->state, contents->config));
  const std::vector<HeldDisk>& held = contents->state.held_disks;
  RETURN_IF_ERROR(CheckHeldDisks(held, contents->config.disks.size()));

  const auto belong_together = [](const HeldDisk& record, const auto& image) {
    return image->size() == record.size_in_blocks();
  };
  if (!std::ranges::equal(held, disks, belong_together)) {
    return DataLoss("the snapshot's files are not those of its disks");
  }
  for (size_t i = 0; i < held.size(); ++i) {
    contents->disks.push_back({.record = held[i], .image = disks[i]});
  }
  return Snapshot(std::move(contents));
}

SnapshotInfo Snapshot::info() const {
  SnapshotInfo info;
  info.id = snapshot::Hex(contents_->file.id);
  info.version = contents_->file.version;
  info.architecture = contents_->state.architecture;
  for (const SavedDisk& saved : contents_->disks) {
    info.disks.push_back({.id = contents_->config.disks[saved.record.number].id,
                          .size = saved.record.size,
                          .stands_alone = saved.record.stands_alone()});
    CountBytes(saved.image->files()[0], info.disks.back());
  }
  if (!contents_->image) return info;

  const std::span<const snapshot::MemoryFile> files = contents_->image->files();
  info.format = files[0].format();
  CountBytes(files[0], info);
  for (const snapshot::MemoryFile& parent : files.subspan(1)) {
    if (!parent.is_nameless() && !parent.is_supplied()) info.parents.push_back(parent.path());
  }
  return info;
}

MachineConfig Snapshot::config(MachineConfig base) const {
  GuestShape shape = contents_->state.shape;
  shape.cmdline = base.cmdline;  // So that `base` keeps its own.
  ApplyShape(shape, contents_->state.former_bindings, base).IgnoreError();  // `Open` has tried it.
  return base;
}

std::vector<absl::Status> Snapshot::CheckDisks(const MachineConfig& config) const {
  const std::vector<DiskConfig>& saved_disks = contents_->config.disks;
  const std::vector<DeviceState>& states = contents_->state.devices;  // The disks' come first.
  std::vector<absl::Status> warnings;
  const size_t disks = std::min({config.disks.size(), saved_disks.size(), states.size()});
  for (size_t i = 0; i < disks; ++i) {
    const bool is_held = std::ranges::count(contents_->state.held_disks, i, &HeldDisk::number) != 0;
    if (is_held) continue;  // A restore checks its base, and refuses one that has changed.
    const std::string& own_state = states[i].virtio.device;
    const DiskState state = DiskState::Decode(own_state).value_or(DiskState());
    const ImageAtSave saved = {.path = saved_disks[i].path,
                               .modified = state.modified,
                               .snapshot_time = contents_->file_time};
    const absl::Status unchanged = CheckUnchanged(saved, config.disks[i].path);
    if (!unchanged.ok()) warnings.push_back(unchanged);
  }
  return warnings;
}

absl::Status Snapshot::Verify(const Progress& progress) const {
  RETURN_IF_ERROR(CheckHasMemory(contents_->image));
  RETURN_IF_ERROR(contents_->image->Verify(progress));
  for (const SavedDisk& saved : contents_->disks) {
    RETURN_IF_ERROR(saved.image->Verify(progress));
    RETURN_IF_ERROR(OpenBase(saved.record, contents_->config.disks[saved.record.number]).status());
  }
  return absl::OkStatus();
}

absl::Status Snapshot::ExportDisk(const DiskConfig& disk, const std::filesystem::path& file,
                                  const Progress& progress) const {
  for (const SavedDisk& saved : contents_->disks) {
    if (contents_->config.disks[saved.record.number].id == disk.id)
      return Export(saved, disk, file, progress);
  }
  return NotFound(
      "the snapshot holds no disk {}; it holds only overlays, unless it was saved with its disks",
      Quote(disk.id));
}

absl::Status Snapshot::Warm(const CacheOptions& cache, const Progress& progress) const {
  using cache::CachedImage;
  const std::shared_ptr<snapshot::MemoryImage>& image = contents_->image;
  RETURN_IF_ERROR(CheckHasMemory(image));
  if (!CachedImage::Suits(*image)) {
    return FailedPrecondition(
        "the page cache takes neither a raw snapshot, which is mapped as it is, nor files from "
        "Firecracker's routes");
  }
  ASSIGN_OR_RETURN(const auto cached, CachedImage::Open(cache, image, cache::Room::kByEvicting));
  RETURN_IF_ERROR(cached->FillLayers(image->files().size(), progress));

  const auto is_lacking = [&](const cache::PlannedWindow& window) {
    return !cached->HasWhole(window);
  };
  const uint64_t lacking = std::ranges::count_if(cached->windows(), is_lacking);
  if (lacking == 0) return absl::OkStatus();
  return ResourceExhausted("the page cache has no room for {} of the snapshot; raise its size",
                           FormatSize(lacking * kWindowSize));
}

absl::Status Snapshot::Merge(const SnapshotFiles& files, MemoryFormat format,
                             const Progress& progress) const {
  RETURN_IF_ERROR(CheckHasMemory(contents_->image));
  const snapshot::MemoryImage& image = *contents_->image;
  const snapshot::MemoryPlan plan = {
      .format = format, .size = image.size(), .needed = ParentsIn(image.lineage())};
  const Extent all = {.offset = 0, .size = image.size()};

  ASSIGN_OR_RETURN(const auto draft, snapshot::Draft::Begin(files, plan));
  std::vector<snapshot::CopyJob> jobs = {{.from = image, .extents = {all}, .to = draft->memory()}};
  for (const SavedDisk& disk : contents_->disks) {
    const snapshot::MemoryPlan disk_plan = {
        .format = format, .size = disk.image->size(), .diff = !disk.record.stands_alone()};
    ASSIGN_OR_RETURN(Sink* const sink, draft->AddDisk(disk.record.number, disk_plan));
    jobs.push_back({.from = *disk.image, .extents = disk.image->HeldExtents(), .to = *sink});
  }
  RETURN_IF_ERROR(snapshot::CopyAll(jobs, progress));
  return draft->Commit(contents_->file).status();
}

}  // namespace kvmcore
