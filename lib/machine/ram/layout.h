// Where a machine's RAM lies. On the host it is one mapping, which holds the boot memory and then
// the hot-pluggable region. The guest sees it in parts, with holes for devices. Plain data.
#pragma once

#include <span>
#include <vector>

#include "base/extent.h"
#include "kvmcore/machine/config.h"

namespace kvmcore {

struct RamLayout {
  struct Part {
    GuestRange guest;
    uint64_t offset;  // In the mapping, and so in a snapshot's memory.
  };

  // `config` is complete.
  explicit RamLayout(const MachineConfig& config);

  // Where in the mapping sorted `ranges` are. What is not RAM is left out.
  std::vector<Extent> ExtentsOf(std::span<const GuestRange> ranges) const;

  std::vector<Part> boot;
  Part hotplug = {};           // Empty for none.
  uint64_t size = 0;           // Of the mapping.
  GuestAddress device_memory;  // Where persistent memory begins, which is not RAM.
  GuestAddress end;            // Of all that.
};

}  // namespace kvmcore
