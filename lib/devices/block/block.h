// The virtio block device (virtio 1.2, 5.2).
#pragma once

#include <memory>
#include <optional>

#include <absl/status/statusor.h>

#include "devices/block/backend.h"
#include "devices/block/write_log.h"
#include "devices/built_in_device.h"
#include "kvmcore/devices/config.h"

namespace kvmcore {

class BlockDevice : public BuiltInDevice {
 public:
  // From any thread.
  virtual DiskStats stats() const = 0;

  // Call the rest on the device's thread, or before it has one.
  virtual std::shared_ptr<DiskBackend> image() const = 0;
  // Goes on with one that `Reopen` gave for `path`, and tells the guest.
  virtual void Replace(std::shared_ptr<DiskBackend> image, const std::filesystem::path& path) = 0;

  // Lists the writes that end from now on. A replacement breaks it.
  virtual std::shared_ptr<WriteLog> StartWriteLog() = 0;
  // Tells those logs of a write that was made to `image()` itself, before the guest has run.
  virtual void NoteWritten(Extent extent) = 0;
};

absl::StatusOr<std::shared_ptr<BlockDevice>> OpenBlockDevice(const DiskConfig& config,
                                                             bool allow_io_uring = true);

// The same, on a backend that is open already.
absl::StatusOr<std::shared_ptr<BlockDevice>> MakeBlockDevice(std::unique_ptr<DiskBackend> image,
                                                             const DiskConfig& config,
                                                             bool allow_io_uring = true);

// What a disk saves, beside its queues.
struct DiskState {
  // Nothing if `saved` is not a disk's.
  static std::optional<DiskState> Decode(const std::string& saved);

  uint64_t size = 0;
  int64_t modified = 0;  // As `DiskBackend` gives it. Version 1 snapshots lack it.
};

}  // namespace kvmcore
