// The header of a qcow2 image, as QEMU's docs/interop/qcow2.rst gives it. It is untrusted.
#pragma once

#include <string>

#include "devices/block/image_file.h"
#include "kvmcore/devices/config.h"

namespace kvmcore::qcow2 {

struct Header {
  uint64_t cluster_size() const { return uint64_t{1} << cluster_bits; }
  // How much of the disk one entry of the first table covers.
  uint64_t table_span() const { return cluster_size() / sizeof(uint64_t) * cluster_size(); }

  uint32_t cluster_bits = 0;
  uint64_t size = 0;
  uint64_t first_table_offset = 0;
  bool has_zero_flags = false;
  bool uses_zstd = false;
  std::string backing_file;  // Empty for none.
  DiskFormat backing_format = DiskFormat::kDetect;
};

// Refuses, by name, each feature that we do not read.
absl::StatusOr<Header> ReadHeader(const ImageFile& file);

}  // namespace kvmcore::qcow2
