// The body of a frame that is not plain data: "key=value" strings, each ended by a NUL. A key may
// repeat, and a reader passes over those that it does not know.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sandbox/wire/protocol.h"

namespace kvmcore::wire {

class Fields {
 public:
  Fields() = default;
  explicit Fields(std::string_view bytes) : bytes_(bytes) {}

  const std::string& bytes() const { return bytes_; }

  Fields& Add(std::string_view key, std::string_view value) {
    if (value.find('\0') != std::string_view::npos) {
      throw Error(EINVAL, "no " + std::string(key) + " can have a NUL in it");
    }
    bytes_.append(key).append(1, '=').append(value).append(1, '\0');
    return *this;
  }
  Fields& Add(std::string_view key, int64_t value) { return Add(key, std::to_string(value)); }
  Fields& AddEach(std::string_view key, const std::vector<std::string>& values) {
    for (const std::string& value : values) Add(key, value);
    return *this;
  }

  std::vector<std::string> All(std::string_view key) const {
    std::vector<std::string> values;
    for (std::string_view rest = bytes_; !rest.empty();) {
      const std::string_view field = rest.substr(0, rest.find('\0'));
      if (field.starts_with(key) && field.substr(key.size()).starts_with('=')) {
        values.emplace_back(field.substr(key.size() + 1));
      }
      rest.remove_prefix(std::min(field.size() + 1, rest.size()));
    }
    return values;
  }

  // The last, or empty if there is none.
  std::string Text(std::string_view key) const {
    const std::vector<std::string> values = All(key);
    return values.empty() ? "" : values.back();
  }

  std::optional<int64_t> Number(std::string_view key) const { return ToNumber(Text(key)); }

  static std::optional<int64_t> ToNumber(const std::string& text) {
    int64_t number = 0;
    const char* const end = text.data() + text.size();
    const std::from_chars_result parsed = std::from_chars(text.data(), end, number);
    if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
    return number;
  }

 private:
  std::string bytes_;
};

}  // namespace kvmcore::wire
