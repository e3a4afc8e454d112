// The virtio block device (virtio 1.2, 5.2).
#pragma once

#include <functional>
#include <memory>

#include <absl/status/statusor.h>

#include "devices/block/disk_image.h"
#include "kvmcore/devices/config.h"
#include "kvmcore/devices/virtio.h"

namespace kvmcore {

// What a disk reports, on its thread. Either may be empty.
struct DiskListener {
  // The host has failed a request or a flush.
  std::function<void(const absl::Status&)> on_error = {};
  // The host has no room. The disk holds that request, and takes no other, until `Retry`.
  std::function<void(const absl::Status&)> on_full = {};
};

class BlockDevice : public VirtioDevice {
 public:
  // Before the device is plugged in.
  virtual void Listen(DiskListener listener) = 0;
  // From any thread.
  virtual DiskStats stats() const = 0;

  // Call the rest on the device's thread.

  virtual std::shared_ptr<const DiskImage> image() const = 0;
  // Goes on with one that `Reopen` gave, and tells the guest.
  virtual void Replace(std::shared_ptr<DiskImage> image) = 0;
  // For a snapshot. Returns the image's `modified`.
  virtual absl::StatusOr<int64_t> Flush() = 0;
  virtual void Retry() = 0;
};

absl::StatusOr<std::shared_ptr<BlockDevice>> OpenBlockDevice(const DiskConfig& config,
                                                             bool allow_io_uring = true);

}  // namespace kvmcore
