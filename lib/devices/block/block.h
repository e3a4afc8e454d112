// The virtio block device (virtio 1.2, 5.2).
#pragma once

#include <memory>
#include <optional>

#include <absl/status/statusor.h>

#include "devices/block/backend.h"
#include "devices/built_in_device.h"
#include "kvmcore/devices/config.h"

namespace kvmcore {

class BlockDevice : public BuiltInDevice {
 public:
  // From any thread.
  virtual DiskStats stats() const = 0;

  // Call these two on the device's thread.
  virtual std::shared_ptr<const DiskBackend> image() const = 0;
  // Goes on with one that `Reopen` gave, and tells the guest.
  virtual void Replace(std::shared_ptr<DiskBackend> image) = 0;
};

absl::StatusOr<std::shared_ptr<BlockDevice>> OpenBlockDevice(const DiskConfig& config,
                                                             bool allow_io_uring = true);

// What a disk saves, beside its queue.
struct DiskState {
  // Nothing if `saved` is not a disk's.
  static std::optional<DiskState> Decode(const std::string& saved);

  uint64_t size = 0;
  int64_t modified = 0;  // As `DiskBackend` gives it. Version 1 snapshots lack it.
};

}  // namespace kvmcore
