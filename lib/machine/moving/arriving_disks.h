// Opens the disks of a guest that is about to arrive, and takes their blocks. For one thread.
#pragma once

#include <map>

#include "devices/block/block.h"
#include "machine/disks/disk_image.h"
#include "machine/disks/restored_disks.h"
#include "machine/moving/offer.h"
#include "migration/landing.h"

namespace kvmcore {

class ArrivingDisks {
 public:
  // `in_snapshot` are the disks of the target's own snapshot. `config` is complete.
  absl::StatusOr<DeviceSet::Opened> Open(std::span<const OfferedDisk> offered,
                                         std::span<const SavedDisk> in_snapshot,
                                         const MachineConfig& config);
  // Those of `in_snapshot` that the guest's disks lie on.
  std::span<const SavedDisk> built_on() const { return built_on_; }

  std::map<uint32_t, migration::Destination::Disk> sinks();
  absl::Status Flush();
  // Otherwise the files that it has made go with it.
  void Keep() { files_.Keep(); }

 private:
  class BlockSink final : public Sink {
   public:
    explicit BlockSink(std::shared_ptr<BlockDevice> device)
        : device_(std::move(device)), backend_(device_->image()) {}

    DiskBackend& backend() const { return *backend_; }
    absl::Status WriteWindow(Window& window, const FrameMask& zeros) override;

   private:
    const std::shared_ptr<BlockDevice> device_;
    const std::shared_ptr<DiskBackend> backend_;
  };

  absl::StatusOr<std::unique_ptr<DiskBackend>> OpenOverSnapshot(
      const OfferedDisk& offered, std::span<const SavedDisk> in_snapshot,
      const MachineConfig& config);
  absl::StatusOr<std::unique_ptr<DiskBackend>> OpenAfresh(const OfferedDisk& offered,
                                                          const DiskConfig& disk);

  RestoredDisks files_;
  std::vector<SavedDisk> built_on_;
  std::map<uint32_t, BlockSink> sinks_;  // By number.
};

}  // namespace kvmcore
