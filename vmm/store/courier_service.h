// What the courier's process does. It fetches the chunks of one snapshot, and nothing else that the
// guest's process could ask of it.
#pragma once

#include "kvmcore/base/fd.h"
#include "store/open_store.h"

namespace vmm {

struct CourierOrder {
  SnapshotUrl url;
  kvmcore::StoreOptions options;
  bool eager;  // Fetch all of the disks first.
};

// Returns once the guest's process has said goodbye, or has ended.
void ServeAsCourier(kvmcore::Fd line, CourierOrder order);

}  // namespace vmm
