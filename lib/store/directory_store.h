// The object store that is a directory, with a file for each object.
#pragma once

#include <filesystem>

#include "kvmcore/store/object_store.h"

namespace kvmcore::store {

// It is made when something is first put in it.
absl::StatusOr<std::shared_ptr<ObjectStore>> OpenDirectoryStore(const std::filesystem::path& path);

}  // namespace kvmcore::store
