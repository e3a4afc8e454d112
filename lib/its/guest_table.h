// The device or collection table that a GITS_BASER describes. Its entries have 8 bytes.
#pragma once

#include <cstdint>
#include <optional>

#include "its/fields.h"
#include "kvmcore/memory/guest_memory.h"

namespace kvmcore {

inline constexpr uint64_t kEntrySize = 8;

// Whether all of `range` is RAM that we could write.
bool IsWritable(const GuestMemory& memory, GuestRange range);

class GuestTable {
 public:
  static constexpr uint64_t kIndirect = Mask(62, 62);

  GuestTable(const GuestMemory& memory, uint64_t baser) : memory_(memory), baser_(baser) {}

  // How many ids it has room for; none if it is not valid.
  uint32_t size() const;
  // How many entries lie together, from a multiple of this.
  uint32_t entries_per_page() const { return page_size() / kEntrySize; }
  // Nothing if `id` is out of range, has no second-level page, or has its entry outside RAM.
  std::optional<GuestAddress> Locate(uint32_t id) const;

 private:
  uint32_t page_size() const;

  const GuestMemory& memory_;
  const uint64_t baser_;
};

}  // namespace kvmcore
