// The object store that is a prefix in a bucket of any service that speaks S3.
#pragma once

#include "kvmcore/store/object_store.h"

namespace kvmcore::store {

// `place` is "BUCKET" or "BUCKET/PREFIX".
absl::StatusOr<std::shared_ptr<ObjectStore>> OpenS3Store(const std::string& place,
                                                         const S3Options& options);

}  // namespace kvmcore::store
