// A snapshot's two files, which appear together or not at all.
#pragma once

#include "snapshot/memory_writer.h"
#include "snapshot/state_file.h"

namespace kvmcore::snapshot {

// Whatever stops it, the files hold either the snapshot that they held before or this one. The
// catalogue is made from `memory`. Returns the new memory file, and then its parents.
absl::StatusOr<Lineage> Store(const SnapshotFiles& files, State state, const MemoryPlan& memory);

}  // namespace kvmcore::snapshot
