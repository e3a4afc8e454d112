// Stores, and the snapshots in them, as users name them.
#pragma once

#include <string>

#include <absl/status/statusor.h>

namespace kvmcore::store {

// Whether it begins with a scheme, even one that we do not know, and so is not a path.
bool IsUrl(std::string_view text);

struct SnapshotUrl {
  static absl::StatusOr<SnapshotUrl> Parse(const std::string& url);

  std::string store;  // Its URL.
  std::string name;
};

}  // namespace kvmcore::store
