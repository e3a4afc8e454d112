// Stores, and the snapshots in them, as users name them.
#pragma once

#include <string>

#include "kvmcore/store/snapshot_store.h"

namespace vmm {

// Whether it begins with a scheme, even one that we do not know, and so is not a path.
bool IsUrl(std::string_view text);

struct SnapshotUrl {
  static absl::StatusOr<SnapshotUrl> Parse(const std::string& url);

  std::string store;  // Its URL.
  std::string name;
};

// Its warnings go to standard error.
absl::StatusOr<kvmcore::SnapshotStore> OpenStore(const std::string& url,
                                                 kvmcore::StoreOptions options);

}  // namespace vmm
