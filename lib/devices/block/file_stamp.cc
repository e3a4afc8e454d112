#include "devices/block/file_stamp.h"

#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "base/status.h"
#include "kvmcore/base/units.h"

namespace kvmcore {
namespace {

constexpr int64_t kNanosecondsInASecond = 1'000'000'000;

bool LooksTheSame(const FileStamp& then, const FileStamp& now) {
  return then.size == now.size && then.checksum == now.checksum;
}

// tar, and some file systems, keep only the whole seconds.
bool HasTheSameTime(const FileStamp& then, const FileStamp& now) {
  const int64_t whole_seconds = then.modified - then.modified % kNanosecondsInASecond;
  return now.modified == then.modified || now.modified == whole_seconds;
}

}  // namespace

absl::StatusOr<FileStamp> StampOf(
    uint64_t size, int64_t modified,
    absl::FunctionRef<absl::Status(std::span<std::byte>)> read_start) {
  std::vector<std::byte> start(std::min(size, 64_KiB));
  RETURN_IF_ERROR(read_start(start));
  return FileStamp{
      .size = size, .modified = modified, .checksum = XXH3_64bits(start.data(), start.size())};
}

absl::Status CheckSameFiles(std::span<const FileStamp> then, std::span<const FileStamp> now,
                            const std::string& base, const std::string& user) {
  if (!std::ranges::equal(then, now, LooksTheSame)) {
    return FailedPrecondition("{} has changed since {} was made on it, or is another image", base,
                              user);
  }
  const auto other = std::ranges::mismatch(then, now, HasTheSameTime).in1;
  if (other == then.end()) return absl::OkStatus();
  const std::string which = other == then.begin()
                                ? base
                                : fmt::format("backing file {} of {}", other - then.begin(), base);
  return FailedPrecondition(
      "{} has changed since {} was made on it; if it is only a copy, give it its time back with "
      "touch -m -d @{}.{:09}",
      which, user, other->modified / kNanosecondsInASecond,
      other->modified % kNanosecondsInASecond);
}

}  // namespace kvmcore
