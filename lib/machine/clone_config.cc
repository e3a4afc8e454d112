#include "machine/clone_config.h"

#include "base/status.h"
#include "machine/blueprint.h"
#include "machine/device_kinds.h"

namespace kvmcore {

absl::StatusOr<MachineConfig> ConfigOfAClone(const Snapshot& snapshot, const MachineConfig& host) {
  MachineConfig clone = snapshot.config(host);
  for (const auto& kind : DeviceKinds()) {
    if (kind->flag().rebinds) RETURN_IF_ERROR(kind->Rebind(host, clone));
  }
  return clone;
}

absl::StatusOr<MachineConfig> ConfigOfAChild(const MachineConfig& parent, const Snapshot& captured,
                                             const MachineConfig& host) {
  ASSIGN_OR_RETURN(MachineConfig child, ConfigOfAClone(captured, host));
  KeepStores(parent.disks, child.disks);
  if (!child.cache) child.cache = parent.cache;  // It has the pages that a clone never wrote.
  return child;
}

}  // namespace kvmcore
