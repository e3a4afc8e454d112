// Times as people write them.
#pragma once

#include <chrono>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include "base/status.h"

namespace kvmcore {

// Reads "50ms", "2 s" or "5min". A fraction of a millisecond rounds up.
inline absl::StatusOr<std::chrono::milliseconds> ParseTime(const std::string& text) {
  const std::string plain =
      absl::StrReplaceAll(absl::AsciiStrToLower(text), {{" ", ""}, {"min", "m"}, {"sec", "s"}});
  absl::Duration duration;
  if (!absl::ParseDuration(plain, &duration) || duration < absl::ZeroDuration() ||
      duration > absl::Hours(24)) {
    return InvalidArgument("{} is not a time of up to a day, such as 50ms or 2s", Quote(text));
  }
  return absl::ToChronoMilliseconds(absl::Ceil(duration, absl::Milliseconds(1)));
}

}  // namespace kvmcore
