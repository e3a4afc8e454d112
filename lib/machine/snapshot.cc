#include <bit>

#include "machine/disk_check.h"
#include "machine/snapshot_contents.h"

namespace kvmcore {

void TakeShape(const MachineConfig& from, MachineConfig& to) {
  to.vcpus = from.vcpus;
  to.memory = from.memory;
  to.page_size = from.page_size;
  to.its = from.its;
  to.keyboard = from.keyboard;
  to.transport = from.transport;
  to.disks = from.disks;
  to.networks = from.networks;
  to.vsock = from.vsock;
  to.entropy = from.entropy;
  to.balloon = from.balloon;
  to.hotplug = from.hotplug;
}

absl::StatusOr<Snapshot> Snapshot::Open(const SnapshotFiles& files) {
  auto contents = std::make_shared<Contents>();
  ASSIGN_OR_RETURN(contents->file, snapshot::ReadState(files.state));
  contents->file_time = ModificationTime(files.state);
  absl::StatusOr<SavedState> state = Decode(contents->file.contents);
  if (!state.ok())
    return WithContext(fmt::format("state file {} is damaged", Quote(files.state.native())),
                       state.status());
  contents->state = *std::move(state);
  if (!files.memory.empty()) {
    ASSIGN_OR_RETURN(contents->image, snapshot::MemoryImage::Open(files.memory, contents->file.id,
                                                                  contents->file.catalogue));
  }
  return Snapshot(std::move(contents));
}

SnapshotInfo Snapshot::info() const {
  SnapshotInfo info;
  info.id = snapshot::Hex(contents_->file.id);
  info.version = snapshot::kVersion;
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
  TakeShape(contents_->state.config, base);
  return base;
}

std::vector<absl::Status> Snapshot::CheckDisks(const MachineConfig& config) const {
  const SavedState& state = contents_->state;
  std::vector<absl::Status> warnings;
  for (size_t i = 0; i < std::min(config.disks.size(), state.config.disks.size()); ++i) {
    const SavedDisk saved = {.path = state.config.disks[i].path,
                             .modified = state.disk_times[i],
                             .saved = contents_->file_time};
    const absl::Status unchanged = CheckUnchanged(saved, config.disks[i].path);
    if (!unchanged.ok()) warnings.push_back(unchanged);
  }
  return warnings;
}

absl::Status Snapshot::Verify(const Progress& progress) const {
  if (!contents_->image) return FailedPrecondition("the snapshot was opened without its memory");
  return contents_->image->Verify(progress);
}

absl::Status Snapshot::Merge(const SnapshotFiles& files, MemoryFormat format,
                             const Progress& progress) const {
  const snapshot::MemoryImage* image = contents_->image.get();
  if (!image) return FailedPrecondition("the snapshot was opened without its memory");
  const auto read = [image](Window& window) { return image->ReadWindow(window); };
  const snapshot::Lineage lineage = image->lineage();
  const snapshot::MemoryPlan plan = {.format = format,
                                     .size = image->size(),
                                     .extents = {{0, image->size()}},
                                     .read = read,
                                     .progress = progress,
                                     .needed = {lineage.begin() + 1, lineage.end()}};
  return snapshot::Store(files, contents_->file, plan).status();
}

}  // namespace kvmcore
