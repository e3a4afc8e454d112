// Opens a file as a qcow2 image, and reads from it where it has data and where it says it has none.
#include "base/iovecs.h"
#include "devices/block/open.h"
#include "fuzz/targets.h"
#include "kvmcore/base/units.h"
#include "support/files.h"

namespace kvmcore::fuzz {

uint64_t FuzzDisk(Input input) {
  constexpr size_t kExtentsTried = 8;
  static const ScratchDirectory files(kMemoryDirectory);
  const auto disk = OpenImage({.path = files.Write("image", input.Bytes()),
                               .read_only = true,
                               .format = DiskFormat::kQcow2});
  if (!disk.ok()) return 0;
  const auto data = (*disk)->DataExtents();
  if (!data.ok()) return 0;

  uint64_t reads = 0;
  const auto read_from = [&](std::span<const Extent> extents, bool are_zeros) {
    for (const Extent& extent : extents.first(std::min(extents.size(), kExtentsTried))) {
      std::vector<std::byte> bytes(
          std::min({extent.size, (*disk)->size() - extent.offset, 64_KiB}));
      if (!(*disk)->Read(extent.offset, BufferOf(bytes)).ok()) continue;
      Require(!are_zeros || bytes == std::vector<std::byte>(bytes.size()));
      ++reads;
    }
  };
  read_from(*data, /*are_zeros=*/false);
  read_from(Complement(*data, (*disk)->size()), /*are_zeros=*/true);
  return reads;
}

}  // namespace kvmcore::fuzz
