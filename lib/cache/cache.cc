#include "kvmcore/cache/cache.h"

#include "cache/directory.h"

namespace kvmcore {

absl::StatusOr<CacheContents> ListCache(const CacheOptions& options) {
  ASSIGN_OR_RETURN(const cache::Directory directory, cache::Directory::Open(options));
  return directory.List();
}

absl::StatusOr<CacheContents> DropCache(const CacheOptions& options) {
  ASSIGN_OR_RETURN(const cache::Directory directory, cache::Directory::Open(options));
  RETURN_IF_ERROR(directory.DropUnused());
  return directory.List();
}

}  // namespace kvmcore
