// Reads a JSON object strictly. Errors name their place, such as `drives[1].drive_id`. The first
// one is kept for `Finish`, so a reader needs no checks of its own. A null counts as absent.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <nlohmann/json_fwd.hpp>

namespace kvmcore::control {

class Fields {
 public:
  using Names = std::initializer_list<const char*>;

  // Takes comments and a byte order mark, but no key twice.
  static absl::StatusOr<Fields> Parse(const std::string& text);

  void Require(Names keys);
  bool HasText(const char* key);
  std::optional<std::string> Text(const char* key);  // Never holds a NUL.
  std::optional<std::string> Path(const char* key);  // Nor is empty.
  std::optional<bool> Flag(const char* key);
  std::optional<uint64_t> Number(const char* key, uint64_t least, uint64_t most);
  // The index of one of `names`, in any case.
  std::optional<size_t> Choice(const char* key, Names names);
  // The same choice as `names` spells it, or empty.
  std::string_view Word(const char* key, Names names);
  std::optional<Fields> Object(const char* key);
  std::vector<Fields> Objects(const char* key);
  std::map<std::string, std::string> Texts(const char* key);
  std::vector<std::string> ListOfTexts(const char* key);

  void Fail(const std::string& key, const std::string& why);
  // Keeps the error of a nested object, or of acting on one.
  void Check(const absl::Status& status) { error_.Update(status); }

  // The first error. A key that nobody asked for comes before any other, being often its cause.
  absl::Status Finish() const;

 private:
  Fields(std::shared_ptr<const nlohmann::json> object, std::string place)
      : object_(std::move(object)), place_(std::move(place)) {}

  const nlohmann::json* Take(const char* key);
  std::optional<Fields> Nested(const nlohmann::json& value, const std::string& key);

  std::shared_ptr<const nlohmann::json> object_;
  std::string place_;  // Empty, or ending in a dot.
  std::set<std::string> known_;
  absl::Status error_;
};

}  // namespace kvmcore::control
