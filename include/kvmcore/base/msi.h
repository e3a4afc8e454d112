// Message-signalled interrupts. Plain values.
#pragma once

#include <cstdint>

#include "kvmcore/base/address.h"

namespace kvmcore {

// A device's write of `data` to a doorbell.
struct Msi {
  GuestAddress address;
  uint32_t data;       // To an ITS, the EventID.
  uint32_t device_id;  // Vouched for by the bus; on PCI, the requester id.

  bool operator==(const Msi&) const = default;
};

// What became of one.
enum class Delivery : uint8_t {
  kPending,
  kMerged,   // With the same interrupt, which was pending already.
  kDropped,  // It has no mapping, or its target takes none.
};

}  // namespace kvmcore
