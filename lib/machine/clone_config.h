// Joins what a snapshot says of its guest to what a host lends to one clone of it.
#pragma once

#include "kvmcore/machine/snapshot.h"

namespace kvmcore {

// The snapshot's sizes and devices take the place of those in `host`. Those devices then get the
// disks, networks and socket that `host` did name, in order.
absl::StatusOr<MachineConfig> ConfigOfAClone(const Snapshot& snapshot, const MachineConfig& host);

// The same, with what a fork's child has from its parent.
absl::StatusOr<MachineConfig> ConfigOfAChild(const MachineConfig& parent, const Snapshot& captured,
                                             const MachineConfig& host);

}  // namespace kvmcore
