// A store whose warnings go to standard error.
#pragma once

#include <cstdio>

#include "base/status.h"
#include "kvmcore/store/snapshot_store.h"
#include "store/url.h"

namespace vmm {

using kvmcore::store::IsUrl;
using kvmcore::store::SnapshotUrl;

inline absl::StatusOr<kvmcore::SnapshotStore> OpenStore(const std::string& url,
                                                        kvmcore::StoreOptions options) {
  options.on_warning = [](const absl::Status& why) {
    std::fputs(fmt::format("vmm: warning: {}\n", std::string(why.message())).c_str(), stderr);
  };
  ASSIGN_OR_RETURN(std::shared_ptr<kvmcore::ObjectStore> objects, kvmcore::OpenObjectStore(url));
  return kvmcore::SnapshotStore(std::move(objects), std::move(options));
}

}  // namespace vmm
