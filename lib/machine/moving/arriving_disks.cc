#include "machine/moving/arriving_disks.h"

#include "devices/block/kind.h"
#include "devices/block/open.h"
#include "devices/block/overlay.h"

namespace kvmcore {
namespace {

// What lies under the overlay of a disk that has no base.
class BlankDisk final : public ReadOnlyBackend {
 public:
  BlankDisk(const std::string& id, uint64_t size) : name_("disk " + Quote(id)), size_(size) {}

  const std::string& name() const override { return name_; }
  uint64_t size() const override { return size_; }
  absl::Status Read(uint64_t /*offset*/, std::span<const iovec> buffers) override {
    ClearBuffers(buffers);
    return absl::OkStatus();
  }
  absl::StatusOr<std::vector<Extent>> DataExtents() const override { return std::vector<Extent>(); }
  const DiskBackend* base() const override { return nullptr; }

 private:
  const std::string name_;
  const uint64_t size_;
};

absl::Status CheckLastsAsLong(const OfferedDisk& offered, const DiskConfig& disk) {
  const bool is_thrown_away = disk.overlay && !OverlayFile::IsKept(disk.overlay_path);
  if (!offered.is_lasting || !is_thrown_away) return absl::OkStatus();
  return InvalidArgument(
      "the source keeps what is written to disk {}, and the target would not; give overlay=FILE",
      Quote(disk.id));
}

absl::StatusOr<std::unique_ptr<DiskBackend>> OpenSameImage(const HeldDisk& record,
                                                           const DiskConfig& disk) {
  if (!HasImage(disk)) {
    return InvalidArgument("disk {} needs the image that it has on the source", Quote(disk.id));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> image, OpenImage(disk));
  RETURN_IF_ERROR(CheckSameFiles(record.base, image->stamps(), image->name(), "the guest's disk"));
  if (image->size() == record.size) return image;
  return FailedPrecondition("the source has {} in another format", image->name());
}

}  // namespace

absl::StatusOr<DeviceSet::Opened> ArrivingDisks::Open(std::span<const OfferedDisk> offered,
                                                      std::span<const SavedDisk> in_snapshot,
                                                      const MachineConfig& config) {
  RETURN_IF_ERROR(files_.CreateKeptOverlays(config));
  DeviceSet::Opened devices;
  for (const OfferedDisk& one : offered) {
    const DiskConfig& disk = config.disks[one.record.number];
    RETURN_IF_ERROR(CheckLastsAsLong(one, disk));
    ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> backend,
                     one.builds_on_snapshot ? OpenOverSnapshot(one, in_snapshot, config)
                                            : OpenAfresh(one, disk));
    ASSIGN_OR_RETURN(const std::shared_ptr<BlockDevice> device,
                     MakeBlockDevice(std::move(backend), disk));
    devices[{.kind = std::string(block::Kind().name()), .id = disk.id}] = device;
    if (one.travels) sinks_.try_emplace(one.record.number, device);
  }
  return devices;
}

absl::StatusOr<std::unique_ptr<DiskBackend>> ArrivingDisks::OpenOverSnapshot(
    const OfferedDisk& offered, std::span<const SavedDisk> in_snapshot,
    const MachineConfig& config) {
  const auto saved = std::ranges::find_if(in_snapshot, [&](const SavedDisk& disk) {
    return disk.record.number == offered.record.number && disk.record.size == offered.record.size;
  });
  if (saved == in_snapshot.end()) {
    return DataLoss("the source builds on a disk that the target's snapshot does not hold");
  }
  built_on_.push_back(*saved);
  return RestoredDisks::OpenOne(*saved, config, {});
}

absl::StatusOr<std::unique_ptr<DiskBackend>> ArrivingDisks::OpenAfresh(const OfferedDisk& offered,
                                                                       const DiskConfig& disk) {
  const HeldDisk& record = offered.record;
  std::unique_ptr<DiskBackend> below;
  if (!record.stands_alone()) {
    ASSIGN_OR_RETURN(below, OpenSameImage(record, disk));
    if (disk.read_only && !offered.travels) return below;
  } else if (!HasImage(disk)) {
    below = std::make_unique<BlankDisk>(disk.id, record.size);
  } else if (disk.overlay || disk.read_only || disk.store) {
    return InvalidArgument("all of disk {} travels, so it takes no image", Quote(disk.id));
  } else {
    RETURN_IF_ERROR(files_.CreateImage(disk.path, record.size));
    return OpenImage(disk);
  }
  return Overlay::Open(disk.overlay_path, std::move(below), disk.read_only);
}

std::map<uint32_t, migration::Destination::Disk> ArrivingDisks::sinks() {
  std::map<uint32_t, migration::Destination::Disk> disks;
  for (auto& [number, sink] : sinks_) {
    disks[number] = {.size = AlignUp(sink.backend().size(), kFrameSize), .sink = &sink};
  }
  return disks;
}

// What the guest has flushed on the source must be as safe here.
absl::Status ArrivingDisks::Flush() {
  for (const auto& [number, sink] : sinks_) RETURN_IF_ERROR(sink.backend().Flush());
  return absl::OkStatus();
}

absl::Status ArrivingDisks::BlockSink::WriteWindow(Window& window, const FrameMask& zeros) {
  for (const Extent& run : RunsOf(window.offset, window.frames | zeros)) device_->NoteWritten(run);
  return DiskSink(*backend_).WriteWindow(window, zeros);
}

}  // namespace kvmcore
