#include "store/layout.h"

#include <flatbuffers/util.h>

#include <algorithm>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace kvmcore::store {
namespace {

bool IsAnId(const std::string& text) {
  constexpr size_t kDigits = 32;
  return text.size() == kDigits && std::ranges::all_of(text, absl::ascii_isxdigit);
}

// S3 takes no other keys.
bool IsUtf8(const std::string& text) {
  for (const char* next = text.c_str(); *next != '\0';) {
    if (flatbuffers::FromUTF8(&next) < 0) return false;
  }
  return true;
}

std::vector<std::string> WordsOfKey(const std::string& key) {
  return absl::StrSplit(key, absl::ByAnyChar("/-."));
}

}  // namespace

bool IsLeaseOrScratch(const std::string& key) {
  const std::vector<std::string> words = WordsOfKey(key);
  if (words.size() != 3) return false;
  if (key.starts_with(kScratchFolder)) return IsAnId(words[1]) && words[2] == "partial";
  return (words[1] == "keep" || words[1] == "condemn") && IsAnId(words[2]);
}

absl::StatusOr<std::string> SnapshotKey(const std::string& name) {
  const auto is_forbidden = [](char c) { return c == '/' || absl::ascii_iscntrl(c); };
  const bool is_a_directory = name.empty() || name == "." || name == "..";
  if (is_a_directory || name.size() > kMaxNameSize || !IsUtf8(name) ||
      std::ranges::any_of(name, is_forbidden)) {
    return InvalidArgument(
        "{} cannot name a snapshot; use 1 to {} bytes of UTF-8, with no slash or control character",
        Quote(name), kMaxNameSize);
  }
  return kSnapshotsFolder + name;
}

std::string PackName::Key() const {
  return fmt::format("{}{}-{}-{}.{}", kPacksFolder, writer, number, chunks,
                     is_hot ? "hot" : "cold");
}

std::optional<PackName> PackName::Parse(const std::string& key) {
  const std::vector<std::string> parts = WordsOfKey(key);
  if (parts.size() != 5) return std::nullopt;

  PackName name = {.writer = parts[1], .is_hot = parts[4] == "hot"};
  const bool has_numbers =
      absl::SimpleAtoi(parts[2], &name.number) && absl::SimpleAtoi(parts[3], &name.chunks);
  if (!IsAnId(name.writer) || !has_numbers || name.chunks > kMaxPackChunks || name.Key() != key) {
    return std::nullopt;
  }
  return name;
}

}  // namespace kvmcore::store
