// x86's four-level and 32-bit paging, with CR0.WP, CR4.PSE and EFER.NXE set (Intel SDM volume 3,
// sections 4.3 and 4.5 to 4.8).
#pragma once

#include <cstddef>
#include <cstdint>

#include "kvmcore/base/address.h"

namespace kvmcore::shadow {

using VirtualAddress = Position<struct GuestVirtualBytes>;
using Pte = uint64_t;

inline constexpr int kMaxLevels = 4;  // Level 1 maps 4 KiB pages.

inline constexpr Pte kPresent = 1 << 0;
inline constexpr Pte kWritable = 1 << 1;
inline constexpr Pte kUser = 1 << 2;
inline constexpr Pte kAccessed = 1 << 5;
inline constexpr Pte kDirty = 1 << 6;
inline constexpr Pte kLarge = 1 << 7;
inline constexpr Pte kGlobal = 1 << 8;
inline constexpr Pte kLargePat = 1 << 12;
inline constexpr Pte kAddress = 0x000f'ffff'ffff'f000;
inline constexpr Pte kNoExecute = uint64_t{1} << 63;

inline constexpr Pte kAllRights = kPresent | kWritable | kUser;
inline constexpr Pte kRightsBits = kAllRights | kNoExecute;

// The shape of a guest's tables, which their shadows have too.
struct Format {
  constexpr size_t entries_per_table() const { return size_t{1} << index_bits; }
  constexpr uint64_t entry_size() const { return kFrameSize >> index_bits; }
  // What one entry maps.
  constexpr uint64_t SpanAt(int level) const { return kFrameSize << index_bits * (level - 1); }
  constexpr size_t IndexAt(VirtualAddress address, int level) const {
    return (address.value() / kFrameSize >> index_bits * (level - 1)) & (entries_per_table() - 1);
  }
  constexpr GuestAddress EntryFor(VirtualAddress address, Gfn table, int level) const {
    return AddressOf(table) + IndexAt(address, level) * entry_size();
  }
  constexpr VirtualAddress Canonical(uint64_t bits) const {
    if (root_level != kMaxLevels) return VirtualAddress(static_cast<uint32_t>(bits));
    return VirtualAddress(static_cast<int64_t>(bits << 16) >> 16);
  }

  int root_level;
  int index_bits;
};

inline constexpr Format k64Bit = {.root_level = 4, .index_bits = 9};
inline constexpr Format k32Bit = {.root_level = 2, .index_bits = 10};

// The rights that are left below `entry`.
constexpr Pte Narrow(Pte rights, Pte entry) {
  return (rights & entry & kAllRights) | ((rights | entry) & kNoExecute);
}

struct Intent {
  bool write = false;
  bool user = false;
  bool execute = false;

  constexpr bool AllowedBy(Pte rights) const {
    const Pte needed = kPresent | (write ? kWritable : 0) | (user ? kUser : 0);
    return (rights & (needed | (execute ? kNoExecute : 0))) == needed;
  }
};

}  // namespace kvmcore::shadow
