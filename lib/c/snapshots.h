// Snapshots by the names that callers give them.
#pragma once

#include "kvmcore/store/snapshot_store.h"

namespace kvmcore::c {

// A directory, or a URL in a store. With `whole`, all of the latter is fetched first.
absl::StatusOr<Snapshot> OpenSnapshot(const std::string& name, const StoreOptions& options,
                                      bool whole = false);

// Refuses a URL, which would otherwise be taken for a relative path.
absl::StatusOr<SnapshotFiles> FilesToWriteIn(const std::string& directory);

}  // namespace kvmcore::c
