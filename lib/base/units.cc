#include "kvmcore/base/units.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>

#include <absl/numeric/int128.h>
#include <absl/strings/ascii.h>

#include "base/status.h"

namespace kvmcore {
namespace {

constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};

// The bytes in a unit that is spelt like "g", "GB", "Gi" or "GiB".
std::optional<uint64_t> UnitSize(std::string_view spelling) {
  if (spelling.empty()) return 1_MiB;
  const std::string lower = absl::AsciiStrToLower(std::string(spelling));
  if (lower == "b") return 1;
  const size_t power = std::string_view("kmgtpe").find(lower[0]);
  const std::string rest = lower.substr(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "b" && rest != "i" && rest != "ib") return std::nullopt;
  return 1_KiB << (10 * power);
}

std::string_view Trim(std::string_view text) {
  while (!text.empty() && absl::ascii_isspace(text.front())) text.remove_prefix(1);
  while (!text.empty() && absl::ascii_isspace(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace

absl::StatusOr<uint64_t> ParseSize(std::string_view text) {
  const std::string_view trimmed = Trim(text);
  const std::string_view number = trimmed.substr(0, trimmed.find_first_not_of("0123456789."));
  const std::optional<uint64_t> unit = UnitSize(Trim(trimmed.substr(number.size())));
  const auto points = std::ranges::count(number, '.');
  if (!unit || points > 1 || points == std::ssize(number)) {
    return InvalidArgument("{} is not a size; write it like 512M, 2GiB or 1.5g", Quote(text));
  }

  constexpr uint64_t kMax = std::numeric_limits<uint64_t>::max();
  const size_t point = std::min(number.find('.'), number.size());
  absl::uint128 whole = 0;
  for (const char digit : number.substr(0, point)) {
    whole = std::min(whole * 10 + (digit - '0'), absl::uint128{kMax} + 1);
  }
  uint64_t fraction = 0;
  for (size_t i = number.size() - 1; i > point; --i) {
    fraction = (fraction + (number[i] - '0') * *unit + 9) / 10;
  }
  const absl::uint128 bytes = whole * *unit + fraction;
  if (bytes > kMax) return OutOfRange("{} is too large: a size is under 16 EiB", Quote(text));
  return static_cast<uint64_t>(bytes);
}

std::string FormatSize(uint64_t bytes) {
  const size_t power = (std::bit_width(bytes | 1) - 1) / 10;
  const double count = std::ldexp(static_cast<double>(bytes), -10 * static_cast<int>(power));
  return fmt::format("{:g} {}", std::round(count * 100) / 100, kUnits[power]);
}

}  // namespace kvmcore
