// What holds a disk's sectors. Its calls may block, unless they say not. Thread-safe.
//
// Backends are stacked. An image file is at the bottom, and is then called the base. A snapshot's
// blocks may lie over it, and an overlay over those.
#pragma once

#include <sys/uio.h>

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/extent.h"
#include "base/status.h"
#include "devices/block/file_stamp.h"

namespace kvmcore {

inline constexpr uint64_t kSectorSize = 512;
// The unit in which overlays and snapshots hold a disk.
inline constexpr uint64_t kDiskBlockSize = 4096;
inline constexpr uint64_t kMaxLayeredDiskSize = uint64_t{4} << 40;

// Where a range of a disk lies in one piece, for io_uring. The default is nowhere.
struct FilePlace {
  int fd = -1;
  uint64_t offset = 0;
};

// Every range that it is given is whole sectors within the disk.
class DiskBackend {
 public:
  virtual ~DiskBackend() = default;

  virtual const std::string& name() const = 0;  // For messages.
  virtual bool read_only() const = 0;
  virtual uint64_t size() const = 0;  // In bytes, and whole sectors.
  // Whether that many bytes from `sector` on are whole sectors of the disk.
  bool Contains(uint64_t sector, uint64_t bytes) const {
    return bytes % kSectorSize == 0 && bytes <= size() && sector <= (size() - bytes) / kSectorSize;
  }
  // When it was last written, in nanoseconds since 1970, or 0 if that is not known.
  virtual int64_t modified() const { return 0; }

  // A resource-exhausted error means that the host has no room, and that the call is worth making
  // again.
  virtual absl::Status Read(uint64_t offset, std::span<const iovec> buffers) = 0;
  virtual absl::Status Write(uint64_t offset, std::span<const iovec> buffers) = 0;
  virtual absl::Status WriteZeros(Extent extent, bool may_free) = 0;
  virtual absl::Status Discard(Extent extent) = 0;
  // A data-loss error means that writes are gone for good, and is given for every later flush too.
  virtual absl::Status Flush() = 0;

  // These three do not block. A read or a write tries such a place first, and then needs no thread.
  // A write that was given a place must be ended before anything else is done for it.
  virtual FilePlace PlaceToRead(Extent /*extent*/) const { return {}; }
  virtual FilePlace BeginDirectWrite(Extent /*extent*/) { return {}; }
  virtual void EndDirectWrite(Extent /*extent*/, bool /*is_whole*/) {}

  // The next two give whole blocks, and may be wrong about those that are being written.
  // Outside these extents the disk is zeros.
  virtual absl::StatusOr<std::vector<Extent>> DataExtents() const = 0;
  // Outside these it is the same as its base.
  virtual std::vector<Extent> ExtentsOverBase() const { return {}; }
  // This itself if it is an image file, and null if there is none below it.
  virtual const DiskBackend* base() const { return this; }
  // Of an image that is open for reading: its file, and then each backing file.
  virtual std::vector<FileStamp> stamps() const { return {}; }

  // Opens a backend of the same kind to take this one's place. `path` may be this one's own.
  virtual absl::StatusOr<std::unique_ptr<DiskBackend>> Reopen(
      const std::filesystem::path& /*path*/) const {
    return FailedPrecondition("{} cannot be replaced, since it is not a plain raw image", name());
  }
};

// For a backend that has no quicker way. `write` takes an offset and the bytes for it.
template <typename Write>
absl::Status WriteAsZeros(Extent extent, const Write& write) {
  std::vector<std::byte> zeros(std::min(extent.size, uint64_t{1} << 20));
  for (uint64_t at = extent.offset; at < extent.end(); at += zeros.size()) {
    const uint64_t size = std::min(zeros.size(), extent.end() - at);
    RETURN_IF_ERROR(write(at, std::span(zeros).first(size)));
  }
  return absl::OkStatus();
}

class ReadOnlyBackend : public DiskBackend {
 public:
  bool read_only() const final { return true; }
  absl::Status Write(uint64_t /*offset*/, std::span<const iovec> /*buffers*/) final {
    return Refusal();
  }
  absl::Status WriteZeros(Extent /*extent*/, bool /*may_free*/) final { return Refusal(); }
  absl::Status Discard(Extent /*extent*/) final { return Refusal(); }
  absl::Status Flush() final { return absl::OkStatus(); }

 private:
  absl::Status Refusal() const { return PermissionDenied("{} is read-only", name()); }
};

}  // namespace kvmcore
