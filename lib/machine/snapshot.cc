#include "kvmcore/machine/snapshot.h"

#include <bit>

#include "cache/cached_image.h"
#include "devices/block/block.h"
#include "devices/block/image_check.h"
#include "machine/blueprint.h"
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

}  // namespace

absl::StatusOr<Snapshot> Snapshot::Open(const SnapshotFiles& files) {
  auto contents = std::make_shared<Contents>();
  ASSIGN_OR_RETURN(contents->file, snapshot::ReadState(files.state));
  contents->file_time = ModificationTime(files.state);
  const snapshot::State& file = contents->file;

  const absl::Status decoded = DecodeInto(file.contents, contents->state, contents->config);
  if (!decoded.ok()) {
    return WithContext("cannot use state file " + Quote(files.state.native()), decoded);
  }
  if (!files.memory.empty()) {
    ASSIGN_OR_RETURN(contents->image,
                     snapshot::MemoryImage::Open(files.memory, file.id, file.catalogue));
  }
  return Snapshot(std::move(contents));
}

SnapshotInfo Snapshot::info() const {
  SnapshotInfo info;
  info.id = snapshot::Hex(contents_->file.id);
  info.version = contents_->file.version;
  info.architecture = contents_->state.architecture;
  if (!contents_->image) return info;

  const std::span<const snapshot::MemoryFile> files = contents_->image->files();
  info.format = files[0].format();
  for (const snapshot::Chunk& chunk : files[0].chunks()) {
    info.data_bytes += std::popcount(chunk.data) * kFrameSize;
    info.stored_bytes += chunk.size;
  }
  for (const snapshot::MemoryFile& parent : files.subspan(1)) info.parents.push_back(parent.path());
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
    const std::string& own_state = states[i].virtio.device;
    const DiskState state = DiskState::Decode(own_state).value_or(DiskState());
    const SavedDisk saved = {.path = saved_disks[i].path,
                             .modified = state.modified,
                             .snapshot_time = contents_->file_time};
    const absl::Status unchanged = CheckUnchanged(saved, config.disks[i].path);
    if (!unchanged.ok()) warnings.push_back(unchanged);
  }
  return warnings;
}

absl::Status Snapshot::Verify(const Progress& progress) const {
  RETURN_IF_ERROR(CheckHasMemory(contents_->image));
  return contents_->image->Verify(progress);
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
  RETURN_IF_ERROR(snapshot::Copy(image, {&all, 1}, draft->memory(), progress));
  return draft->Commit(contents_->file).status();
}

}  // namespace kvmcore
