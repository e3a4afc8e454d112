#include "devices/block/flag.h"

#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "base/status.h"
#include "devices/rate_limiter.h"

namespace kvmcore::block {
namespace {

bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

absl::StatusOr<DiskFormat> ParseFormat(const std::string& name) {
  if (absl::EqualsIgnoreCase(name, "raw")) return DiskFormat::kRaw;
  if (absl::EqualsIgnoreCase(name, "qcow2")) return DiskFormat::kQcow2;
  return InvalidArgument("expected format=raw or format=qcow2, not {}", Quote(name));
}

absl::StatusOr<uint16_t> ParseQueues(const std::string& text) {
  uint32_t count = 0;
  if (absl::SimpleAtoi(text, &count) && count >= 1 && count <= UINT16_MAX) return count;
  return InvalidArgument("expected a number of queues, not {}", Quote(text));
}

// False if `word` is no option.
absl::StatusOr<bool> ApplyDiskOption(const std::string& word, DiskConfig& disk) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(word, absl::MaxSplits('=', 1));
  const std::string key = absl::AsciiStrToLower(absl::StripAsciiWhitespace(parts.first));
  const std::string& value = parts.second;
  const bool has_value = word.find('=') != std::string::npos;

  if (key == "overlay") {
    if (has_value && value.empty()) return InvalidArgument("overlay= needs a file or a directory");
    disk.overlay = true;
    disk.overlay_path = value;
  } else if (key == "format" && has_value) {
    ASSIGN_OR_RETURN(disk.format, ParseFormat(value));
  } else if (key == "queues" && has_value) {
    ASSIGN_OR_RETURN(disk.queues, ParseQueues(value));
  } else if (key == "backing-files" && !has_value) {
    disk.backing_files = true;
  } else if ((key == "ro" || key == "rw") && !has_value) {
    disk.read_only |= key == "ro";
  } else {
    if (!has_value) return false;
    return ApplyRateOption(key, value, disk.rate_limit);
  }
  return true;
}

}  // namespace

// A file's name can have commas of its own. So options are taken from the end, and only until what
// is left is a file.
absl::StatusOr<DiskConfig> ParseDisk(const std::string& text) {
  constexpr std::string_view kVhostUser = "vhost-user=";
  DiskConfig disk;
  std::string path = text;
  const bool ends_in_a_mode =
      absl::EndsWithIgnoreCase(text, ",ro") || absl::EndsWithIgnoreCase(text, ",rw");
  for (size_t comma = path.rfind(','); comma != std::string::npos; comma = path.rfind(',')) {
    const bool is_the_mode = ends_in_a_mode && path == text;
    if (!is_the_mode && Exists(path)) break;
    ASSIGN_OR_RETURN(const bool is_an_option, ApplyDiskOption(path.substr(comma + 1), disk));
    if (!is_an_option) break;
    path.resize(comma);
  }

  if (path.starts_with(kVhostUser) && !Exists(path)) {
    disk.vhost_user = path.substr(kVhostUser.size());
    if (disk.vhost_user.empty()) return InvalidArgument("vhost-user= needs a socket");
    return disk;
  }
  if (path.empty() && !disk.overlay && disk.rate_limit == RateLimit())
    return InvalidArgument("the file name is empty");
  if (std::error_code ignored; std::filesystem::file_size(path, ignored) == 0) {
    return InvalidArgument("{} is empty; give it a size with truncate -s", path);
  }
  const size_t comma = path.find(',');
  if (comma != std::string::npos && !Exists(path) && Exists(path.substr(0, comma))) {
    return InvalidArgument(
        "expected ro, overlay[=PATH], format=, backing-files, queues=, bandwidth= or ops=, not {}",
        Quote(path.substr(path.rfind(',') + 1)));
  }
  disk.path = path;
  return disk;
}

}  // namespace kvmcore::block
