#include "store/url.h"

#include <absl/strings/ascii.h>

#include "store/layout.h"

namespace kvmcore::store {
namespace {

constexpr std::string_view kAfterScheme = "://";

}  // namespace

bool IsUrl(std::string_view text) {
  const size_t end = text.find(kAfterScheme);
  return end != std::string_view::npos && end != 0 &&
         std::ranges::all_of(text.substr(0, end), absl::ascii_isalnum);
}

absl::StatusOr<SnapshotUrl> SnapshotUrl::Parse(const std::string& url) {
  const size_t last_slash = url.rfind('/');
  const bool has_a_store = IsUrl(url) && last_slash >= url.find(kAfterScheme) + kAfterScheme.size();
  if (!has_a_store || url.ends_with('/')) {
    return InvalidArgument(
        "{} names no snapshot; write s3://BUCKET/PREFIX/NAME or file:///DIRECTORY/NAME",
        Quote(url));
  }
  SnapshotUrl parsed = {.store = url.substr(0, last_slash + 1), .name = url.substr(last_slash + 1)};
  RETURN_IF_ERROR(SnapshotKey(parsed.name).status());
  return parsed;
}

}  // namespace kvmcore::store
