#include "machine/disks/restored_disks.h"

#include <fcntl.h>
#include <unistd.h>

#include "devices/block/block.h"
#include "devices/block/kind.h"
#include "devices/block/overlay.h"
#include "machine/disks/disk_image.h"
#include "machine/disks/saved_layer.h"
#include "snapshot/copy.h"

namespace kvmcore {
namespace {

// Null if there is no cache, or it is of no use. The memory's restore warns of that.
std::shared_ptr<cache::CachedImage> OpenInCache(const SavedDisk& saved,
                                                const MachineConfig& config) {
  const bool has_data = !saved.image->DataWindows().empty();
  if (!config.cache || !has_data || !cache::CachedImage::Suits(*saved.image)) return nullptr;
  // What a guest put in the cache would be memory beyond its limit.
  const cache::Room room = config.memory_limit ? cache::Room::kNone : cache::Room::kModest;
  return cache::CachedImage::Open(config.cache, saved.image, room).value_or(nullptr);
}

// Nothing is copied.
absl::StatusOr<std::unique_ptr<DiskBackend>> OpenShared(const SavedDisk& saved,
                                                        const DiskConfig& disk,
                                                        const MachineConfig& config) {
  ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> base, OpenBase(saved.record, disk));
  auto layer =
      std::make_unique<SavedLayer>(saved, disk.id, std::move(base), OpenInCache(saved, config));
  if (disk.read_only) return layer;
  return Overlay::Open(disk.overlay_path, std::move(layer));
}

// A kept overlay must be of use once the snapshot is gone, so it gets a copy of what that holds.
absl::StatusOr<std::unique_ptr<DiskBackend>> OpenKept(const SavedDisk& saved,
                                                      const DiskConfig& disk,
                                                      const Progress& progress) {
  ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> base, OpenBase(saved.record, disk));

  ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> overlay,
                   Overlay::Open(disk.overlay_path,
                                 std::make_unique<SavedLayer>(saved, disk.id, std::move(base))));
  DiskSink sink(*overlay);
  RETURN_IF_ERROR(snapshot::Copy(*saved.image, saved.image->HeldExtents(), sink, progress));
  RETURN_IF_ERROR(overlay->Flush());
  return overlay;
}

}  // namespace

RestoredDisks::~RestoredDisks() {
  for (const std::filesystem::path& file : new_files_) unlink(file.c_str());
}

absl::StatusOr<DeviceSet::Opened> RestoredDisks::Open(std::span<const SavedDisk> disks,
                                                      const MachineConfig& config,
                                                      const Progress& progress) {
  RETURN_IF_ERROR(CreateKeptOverlays(config));
  DeviceSet::Opened devices;
  for (const SavedDisk& saved : disks) {
    const DiskConfig& disk = config.disks[saved.record.number];
    ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> backend, OpenOne(saved, config, progress));
    ASSIGN_OR_RETURN(const std::shared_ptr<BlockDevice> device,
                     MakeBlockDevice(std::move(backend), disk));
    devices[{.kind = std::string(block::Kind().name()), .id = disk.id}] = device;
  }
  return devices;
}

absl::StatusOr<std::unique_ptr<DiskBackend>> RestoredDisks::OpenOne(const SavedDisk& saved,
                                                                    const MachineConfig& config,
                                                                    const Progress& progress) {
  const DiskConfig& disk = config.disks[saved.record.number];
  if (!disk.overlay && !disk.read_only) {
    return InvalidArgument("the snapshot holds blocks of disk {}, which therefore needs an overlay",
                           Quote(disk.id));
  }
  if (OverlayFile::IsKept(disk.overlay_path)) return OpenKept(saved, disk, progress);
  return OpenShared(saved, disk, config);
}

// One that has been used would give the guest another disk than the one that it remembers.
absl::Status RestoredDisks::CreateKeptOverlays(const MachineConfig& config) {
  for (const DiskConfig& disk : config.disks) {
    if (!OverlayFile::IsKept(disk.overlay_path)) continue;
    RETURN_IF_ERROR(CreateFile(disk.overlay_path, "overlay").status());
  }
  return absl::OkStatus();
}

absl::Status RestoredDisks::CreateImage(const std::filesystem::path& path, uint64_t size) {
  ASSIGN_OR_RETURN(const Fd file, CreateFile(path, "disk"));
  const Fd directory(open(OverlayFile::DirectoryFor(path).c_str(), O_RDONLY | O_CLOEXEC));
  if (ftruncate(file.get(), static_cast<off_t>(size)) == 0 && fsync(directory.get()) == 0) {
    return absl::OkStatus();
  }
  return ErrnoError("cannot create disk {}", Quote(path.native()));
}

absl::StatusOr<Fd> RestoredDisks::CreateFile(const std::filesystem::path& path,
                                             std::string_view role) {
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) {
    return WithCure(ErrnoError("cannot create {} {}", role, Quote(path.native())),
                    "a guest that is restored or arrives needs a new file for it");
  }
  new_files_.push_back(path);
  return file;
}

}  // namespace kvmcore
