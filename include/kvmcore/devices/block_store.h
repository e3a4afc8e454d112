// Sectors of your own, for `DiskConfig::store`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <absl/status/status.h>

namespace kvmcore {

// Called on many threads at once, which may block. Offsets and sizes are in bytes, and need not be
// whole sectors. An error fails the guest's request, but a resource-exhausted one pauses the guest.
class BlockStore {
 public:
  virtual ~BlockStore() = default;

  // A multiple of 512 that never changes.
  virtual uint64_t size() const = 0;
  // These two move all of `bytes`, or fail. A disk that is read-only or has an overlay only reads.
  virtual absl::Status Read(uint64_t offset, std::span<std::byte> bytes) = 0;
  virtual absl::Status Write(uint64_t offset, std::span<const std::byte> bytes) = 0;
  // Makes the writes so far outlast a crash.
  virtual absl::Status Flush() = 0;
};

}  // namespace kvmcore
