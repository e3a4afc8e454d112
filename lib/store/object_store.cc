#include "kvmcore/store/object_store.h"

#include <absl/strings/ascii.h>

#include "base/status.h"
#include "store/directory_store.h"
#include "store/s3/s3_store.h"

namespace kvmcore {

absl::StatusOr<std::shared_ptr<ObjectStore>> OpenObjectStore(std::string_view url,
                                                             const S3Options& s3) {
  constexpr std::string_view kSeparator = "://";
  const size_t separator = url.find(kSeparator);
  if (separator != std::string_view::npos) {
    const std::string scheme = absl::AsciiStrToLower(std::string(url.substr(0, separator)));
    const std::string place(url.substr(separator + kSeparator.size()));
    if (scheme == "s3") return store::OpenS3Store(place, s3);
    if (scheme == "file") {
      // What else follows two slashes is a host's name, and most often a slash has been left out.
      if (place.starts_with("localhost/"))
        return store::OpenDirectoryStore(place.substr(place.find('/')));
      const bool is_a_path =
          place.starts_with('/') || place.starts_with("./") || place.starts_with("../");
      if (is_a_path) return store::OpenDirectoryStore(place);
    }
  }
  return InvalidArgument(
      "{} is not a store; write s3://BUCKET/PREFIX, file:///DIRECTORY or file://./DIRECTORY",
      Quote(url));
}

}  // namespace kvmcore
