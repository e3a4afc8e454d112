// `vmm receive`.
#pragma once

#include <stop_token>

#include "link/doorman.h"
#include "link_flags.h"
#include "snapshot_commands.h"

namespace vmm {

struct Reception {
  LinkFlags link;
  SnapshotName snapshot;  // Its path is empty for none.
  SnapshotName::Opener open_snapshot = {};
  std::shared_ptr<Doorman> doorman = {};
  std::stop_source stop = {};
};

// Before there is any thread, starts the processes that it needs.
absl::Status PrepareToReceive(Reception& reception, kvmcore::ControlOptions& options);

// Waits for a guest, and starts it. The disks, networks and vsock socket in `control.config()` are
// lent to it, and otherwise the snapshot's. It takes the doorman, who leaves once it is all here.
absl::Status StartArrivingGuest(Reception& reception, kvmcore::Control& control);

}  // namespace vmm
