#include "control/metadata_store.h"

#include <nlohmann/json.hpp>

#include "base/status.h"

namespace kvmcore::control {
namespace {

using nlohmann::json;

constexpr int kMaxMetadataDepth = 128;

bool NestsDeeperThan(const json& value, int depth) {
  if (!value.is_structured()) return false;
  const auto is_too_deep = [&](const json& child) { return NestsDeeperThan(child, depth - 1); };
  return depth == 0 || std::ranges::any_of(value, is_too_deep);
}

absl::StatusOr<json> ParseMetadata(const std::string& text) try {
  json value = json::parse(text);
  if (!NestsDeeperThan(value, kMaxMetadataDepth)) return value;
  return OutOfRange("metadata nests at most {} deep", kMaxMetadataDepth);
} catch (const json::exception& error) {
  return InvalidArgument("the metadata is not JSON in UTF-8: {}",
                         Quote(std::string_view(error.what()).substr(0, 256)));
}

}  // namespace

absl::Status MetadataStore::Keep(std::string text) {
  if (text.size() > max_size_) {
    return OutOfRange("the metadata would have {} bytes, and its limit is {}", text.size(),
                      max_size_);
  }
  text_ = std::move(text);
  return absl::OkStatus();
}

absl::Status MetadataStore::Replace(const std::string& text) {
  ASSIGN_OR_RETURN(const json value, ParseMetadata(text));
  const MutexLock lock(mutex_);
  return Keep(value.dump());
}

absl::Status MetadataStore::Merge(const std::string& patch) {
  ASSIGN_OR_RETURN(const json changes, ParseMetadata(patch));
  const MutexLock lock(mutex_);
  if (text_.empty()) return FailedPrecondition("there is no metadata to change yet; PUT it first");
  json value = json::parse(text_);
  value.merge_patch(changes);
  return Keep(value.dump());
}

std::string MetadataStore::text() const {
  const MutexLock lock(mutex_);
  return text_;
}

}  // namespace kvmcore::control
