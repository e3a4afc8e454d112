#include "base/status.h"

#include <absl/strings/escaping.h>

namespace kvmcore {

absl::Status ErrnoStatus(int error, const std::string& what_failed) {
  const absl::Status status = absl::ErrnoToStatus(error, what_failed);
  return error == EMFILE ? WithCure(status, "raise ulimit -n") : status;
}

absl::Status WithContext(std::string_view context, const absl::Status& error) {
  return {error.code(), fmt::format("{}: {}", context, std::string(error.message()))};
}

absl::Status WithCure(const absl::Status& error, std::string_view cure) {
  return {error.code(), fmt::format("{}; {}", std::string(error.message()), cure)};
}

std::string Quote(std::string_view text) {
  return fmt::format("'{}'", absl::Utf8SafeCHexEscape({text.data(), text.size()}));
}

}  // namespace kvmcore
