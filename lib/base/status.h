// Making and passing on `absl::Status`.
#pragma once

#include <algorithm>
#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>

#include "kvmcore/base/address.h"

#define RETURN_IF_ERROR(expression)                                               \
  do {                                                                            \
    if (absl::Status returned_ = (expression); !returned_.ok()) return returned_; \
  } while (false)

#define KVMCORE_PASTE_(a, b) a##b
#define KVMCORE_PASTE(a, b) KVMCORE_PASTE_(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, ...)                                                           \
  auto KVMCORE_PASTE(result_, __LINE__) = (__VA_ARGS__);                                        \
  if (!KVMCORE_PASTE(result_, __LINE__).ok()) return KVMCORE_PASTE(result_, __LINE__).status(); \
  target = *std::move(KVMCORE_PASTE(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace kvmcore {

template <absl::StatusCode kCode>
struct ErrorMaker {
  template <typename... Args>
  [[gnu::cold]] absl::Status operator()(fmt::format_string<Args...> format, Args&&... args) const {
    return {kCode, fmt::format(format, std::forward<Args>(args)...)};
  }
};

// NOLINTBEGIN(readability-identifier-naming): called like functions.
inline constexpr ErrorMaker<absl::StatusCode::kAlreadyExists> AlreadyExists;
inline constexpr ErrorMaker<absl::StatusCode::kDataLoss> DataLoss;
inline constexpr ErrorMaker<absl::StatusCode::kFailedPrecondition> FailedPrecondition;
inline constexpr ErrorMaker<absl::StatusCode::kInternal> Internal;
inline constexpr ErrorMaker<absl::StatusCode::kInvalidArgument> InvalidArgument;
inline constexpr ErrorMaker<absl::StatusCode::kNotFound> NotFound;
inline constexpr ErrorMaker<absl::StatusCode::kOutOfRange> OutOfRange;
inline constexpr ErrorMaker<absl::StatusCode::kPermissionDenied> PermissionDenied;
inline constexpr ErrorMaker<absl::StatusCode::kResourceExhausted> ResourceExhausted;
inline constexpr ErrorMaker<absl::StatusCode::kUnavailable> Unavailable;
// NOLINTEND(readability-identifier-naming)

// "<what failed>: <what the error number means>".
absl::Status ErrnoStatus(int error, const std::string& what_failed);

// The same for `errno`.
template <typename... Args>
[[gnu::cold]] absl::Status ErrnoError(fmt::format_string<Args...> format, Args&&... args) {
  const int error = errno;
  return ErrnoStatus(error, fmt::format(format, std::forward<Args>(args)...));
}

// An error with "<context>: " before its message, or with "; <cure>" after it.
absl::Status WithContext(std::string_view context, const absl::Status& error);
absl::Status WithCure(const absl::Status& error, std::string_view cure);

// Someone else's text, quoted and escaped so that a message stays one harmless line.
std::string Quote(std::string_view text);

}  // namespace kvmcore

// These avoid fmt::format_to, whose name Clang mangles differently from Debian's build of fmt.
template <typename Scale>
struct fmt::formatter<kvmcore::Position<Scale>> : formatter<string_view> {
  auto format(kvmcore::Position<Scale> position, format_context& context) const {
    const std::string text = fmt::format("{:#x}", position.value());
    return std::copy_n(text.data(), text.size(), context.out());
  }
};

template <typename Address>
struct fmt::formatter<kvmcore::Range<Address>> : formatter<string_view> {
  auto format(kvmcore::Range<Address> range, format_context& context) const {
    const std::string text = fmt::format("[{}, {})", range.start, range.end());
    return std::copy_n(text.data(), text.size(), context.out());
  }
};
