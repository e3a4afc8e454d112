#include "machine/ram/layout.h"

#include "arch/arch.h"
#include "base/bits.h"
#include "devices/pmem/kind.h"

namespace kvmcore {

RamLayout::RamLayout(const MachineConfig& config) {
  for (const GuestRange& range : arch::RamRanges(config.memory)) {
    boot.push_back({.guest = range, .offset = size});
    size += range.size;
    end = range.end();
  }
  // Clear of devices, and aligned for the largest blocks in which Linux adds memory.
  const auto next_region = [this](uint64_t alignment) {
    return GuestAddress(AlignUp(std::max(end.value(), 4_GiB), std::max(2_GiB, alignment)));
  };
  if (config.hotplug) {
    hotplug = {.guest = {next_region(config.hotplug->block_size), config.hotplug->size},
               .offset = AlignUp(size, 2_MiB)};
    size = hotplug.offset + hotplug.guest.size;
    end = hotplug.guest.end();
  }
  if (config.pmem.empty()) return;

  device_memory = next_region(0);
  end = device_memory;
  for (const PmemConfig& file : config.pmem) end = end + pmem::RoomFor(file.size);
}

std::vector<Extent> RamLayout::ExtentsOf(std::span<const GuestRange> ranges) const {
  std::vector<Extent> extents;
  const auto add_overlap = [&](GuestRange range, const Part& part) {
    if (!range.Overlaps(part.guest)) return;
    const GuestAddress first = std::max(range.start, part.guest.start);
    const GuestAddress past = std::min(range.end(), part.guest.end());
    extents.push_back({.offset = part.offset + (first - part.guest.start), .size = past - first});
  };
  for (const GuestRange& range : ranges) {
    for (const Part& part : boot) add_overlap(range, part);
    add_overlap(range, hotplug);
  }
  return extents;
}

}  // namespace kvmcore
