// Persistent memory, as a kind of device.
#pragma once

#include "base/bits.h"
#include "devices/device_kind.h"
#include "kvmcore/base/units.h"

namespace kvmcore::pmem {

const DeviceKind<PmemConfig>& Kind();

// How much of the guest's address space one takes. Linux adds memory in blocks of up to this size.
constexpr uint64_t RoomFor(uint64_t size) { return AlignUp(size, 2_GiB); }

// Whether a copy of the machine could run beside it, or without its files.
absl::Status CheckCanBeShared(const std::vector<PmemConfig>& files);

}  // namespace kvmcore::pmem
