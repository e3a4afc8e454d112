// Sizes in bytes: literals such as `2_GiB`, and sizes as people write them. Thread-safe.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace kvmcore {

inline namespace literals {
// NOLINTBEGIN(google-runtime-int): the language fixes the parameter's type.
consteval uint64_t operator""_KiB(unsigned long long count) { return count << 10; }
consteval uint64_t operator""_MiB(unsigned long long count) { return count << 20; }
consteval uint64_t operator""_GiB(unsigned long long count) { return count << 30; }
consteval uint64_t operator""_TiB(unsigned long long count) { return count << 40; }
// NOLINTEND(google-runtime-int)
}  // namespace literals

// The most that one machine, pager or snapshot holds.
inline constexpr uint64_t kMaxMemory = 4_TiB;

// Reads "512M", "2GiB" or "1.5 g". Every unit is a power of 1,024, a bare number is MiB, and a
// fraction of a byte rounds up.
absl::StatusOr<uint64_t> ParseSize(std::string_view text);

// Writes a size for people, such as "512 MiB" or "1.5 GiB", to two decimals.
std::string FormatSize(uint64_t bytes);

}  // namespace kvmcore
