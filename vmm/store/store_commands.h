// The commands that work on a store. Each returns the exit status.
#pragma once

#include "snapshot_name.h"

namespace vmm {

struct StoreRequest {
  SnapshotName local;  // Its `store` has the flags.
  std::string url;
  bool json = false;
};

int PushSnapshot(const StoreRequest& request);
int PullSnapshot(const StoreRequest& request);
int ListSnapshots(const StoreRequest& request);
int RemoveSnapshot(const StoreRequest& request);
int CollectPacks(const StoreRequest& request);

// Puts all of a stored snapshot in the cache on disk.
absl::StatusOr<kvmcore::Snapshot> FetchWhole(const SnapshotName& name);
// Reads it from the store, and not from that cache.
absl::Status VerifyStored(const SnapshotName& name, const kvmcore::Progress& progress);
// Says what that cache holds, after giving up all that no guest is using if it is to `drop`.
int ShowStoreCache(const kvmcore::StoreOptions& options, bool drop, bool json);

}  // namespace vmm
