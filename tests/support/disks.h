// Disk images for tests, and whole disks as strings.
#pragma once

#include <string>

#include "base/iovecs.h"
#include "devices/block/open.h"
#include "support/must.h"
#include "support/process.h"

namespace kvmcore {

inline std::string ReadDisk(DiskBackend& disk, uint64_t offset, uint64_t size) {
  std::string bytes(size, '?');
  Must(disk.Read(offset, BufferOf(std::as_writable_bytes(std::span(bytes)))));
  return bytes;
}
inline std::string ReadDisk(DiskBackend& disk) { return ReadDisk(disk, 0, disk.size()); }
inline std::string ReadDisk(const DiskConfig& config) {
  return ReadDisk(*Must(OpenBackend(config)));
}

inline absl::Status WriteDisk(DiskBackend& disk, uint64_t offset, std::string bytes) {
  return disk.Write(offset, BufferOf(std::as_writable_bytes(std::span(bytes))));
}

// For making images with qemu-img and the like.
inline void RunIn(const std::filesystem::path& directory, const std::string& script) {
  const Outcome outcome = Execute({"env", "--chdir", directory, "sh", "-ec", script});
  if (outcome.status != 0) throw std::runtime_error(script + ": " + outcome.out + outcome.err);
}

}  // namespace kvmcore
