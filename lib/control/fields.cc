#include "control/fields.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "base/status.h"

namespace kvmcore::control {
namespace {

using nlohmann::json;

constexpr size_t kMaxDepth = 16;
constexpr size_t kMaxValues = 4096;  // A parser that is watched takes time in their square.

// Follows the parser, and throws at what it would let pass.
class Watcher {
 public:
  bool operator()(int /*depth*/, json::parse_event_t event, const json& parsed) {
    using enum json::parse_event_t;
    if (event == object_end || event == array_end) {
      open_.pop_back();
    } else if (event == key) {
      open_.back().step =
          fmt::format("{}{}", open_.size() > 1 ? "." : "", parsed.get<std::string>().substr(0, 64));
      if (!open_.back().keys.insert(parsed).second) Throw("this key is given twice");
    } else {
      if (!open_.empty() && open_.back().is_array)
        open_.back().step = fmt::format("[{}]", open_.back().count++);
      if (event != value) open_.push_back({event == array_start});
      if (open_.size() > kMaxDepth) Throw(fmt::format("this nests deeper than {}", kMaxDepth));
      if (++values_ > kMaxValues) Throw(fmt::format("there are more than {} values", kMaxValues));
    }
    return true;
  }

 private:
  struct Level {
    bool is_array;
    size_t count = 0;
    std::set<std::string> keys = {};
    std::string step = {};
  };

  [[noreturn]] void Throw(const std::string& why) const {
    std::string place;
    for (const Level& level : open_) place += level.step;
    throw std::invalid_argument(fmt::format("{}: {}", Quote(place), why));
  }

  std::vector<Level> open_;
  size_t values_ = 0;
};

std::string Show(const json& value) {
  return value.is_structured() ? fmt::format("an {}", value.type_name())
                               : value.dump(-1, ' ', true).substr(0, 64);
}

}  // namespace

absl::StatusOr<Fields> Fields::Parse(const std::string& text) try {
  if (const size_t nul = text.find('\0'); nul != std::string::npos)
    return InvalidArgument("this is not JSON in UTF-8: byte {} is NUL", nul);
  auto root =
      std::make_shared<const json>(json::parse(text, Watcher(), true, /*ignore_comments=*/true));
  if (!root->is_object()) return InvalidArgument("expected a JSON object, not {}", Show(*root));
  return Fields(std::move(root), "");
} catch (const std::invalid_argument& error) {
  return InvalidArgument("{}", error.what());
} catch (const json::exception& error) {
  const std::string_view what = error.what();  // Begins with an id.
  return InvalidArgument("this is not JSON in UTF-8: {}", what.substr(what.find(' ') + 1, 256));
}

const json* Fields::Take(const char* key) {
  known_.insert(key);
  const auto found = object_->find(key);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

void Fields::Fail(const std::string& key, const std::string& why) {
  Check(InvalidArgument("{}{}: {}", place_, key, why));
}

void Fields::Require(Names keys) {
  for (const char* key : keys) {
    if (!Take(key)) Fail(key, "this is required");
  }
}

bool Fields::HasText(const char* key) {
  const json* value = Take(key);
  return value && value->is_string();
}

std::optional<std::string> Fields::Text(const char* key) {
  const json* value = Take(key);
  if (!value) return std::nullopt;
  if (!value->is_string()) {
    Fail(key, "expected text, not " + Show(*value));
    return std::nullopt;
  }
  std::string text = value->get<std::string>();
  if (const size_t nul = text.find('\0'); nul != std::string::npos) {
    Fail(key, fmt::format("expected text, but byte {} is NUL, which would cut it short", nul));
    return std::nullopt;
  }
  return text;
}

std::optional<std::string> Fields::Path(const char* key) {
  std::optional<std::string> path = Text(key);
  if (path && path->empty()) Fail(key, "the name is empty");
  return path;
}

std::optional<bool> Fields::Flag(const char* key) {
  const json* value = Take(key);
  if (value && value->is_boolean()) return value->get<bool>();
  if (value) Fail(key, "expected true or false, not " + Show(*value));
  return std::nullopt;
}

std::optional<uint64_t> Fields::Number(const char* key, uint64_t least, uint64_t most) {
  const json* value = Take(key);
  if (!value) return std::nullopt;
  const double number = value->is_number() ? value->get<double>() : -1;
  if (number == std::floor(number) && number >= static_cast<double>(least) &&
      number <= static_cast<double>(most)) {
    return static_cast<uint64_t>(number);
  }
  Fail(key,
       fmt::format("expected a whole number from {} to {}, not {}", least, most, Show(*value)));
  return std::nullopt;
}

std::optional<size_t> Fields::Choice(const char* key, Names names) {
  const std::optional<std::string> text = Text(key);
  if (!text) return std::nullopt;
  const auto* found = std::ranges::find_if(
      names, [&](const char* name) { return absl::EqualsIgnoreCase(*text, name); });
  if (found != names.end()) return found - names.begin();
  Fail(key, fmt::format("kvmcore supports {}, not {}", absl::StrJoin(names, " or "), Show(*text)));
  return std::nullopt;
}

std::string_view Fields::Word(const char* key, Names names) {
  const std::optional<size_t> index = Choice(key, names);
  return index ? names.begin()[*index] : "";
}

std::optional<Fields> Fields::Nested(const json& value, const std::string& key) {
  if (value.is_object()) return Fields({object_, &value}, place_ + key + '.');
  Fail(key, "expected an object, not " + Show(value));
  return std::nullopt;
}

std::optional<Fields> Fields::Object(const char* key) {
  const json* value = Take(key);
  return value ? Nested(*value, key) : std::nullopt;
}

std::vector<Fields> Fields::Objects(const char* key) {
  std::vector<Fields> objects;
  const json* list = Take(key);
  if (list && !list->is_array()) Fail(key, "expected an array, not " + Show(*list));
  for (size_t i = 0; list && i < list->size() && error_.ok(); ++i) {
    if (std::optional<Fields> object = Nested((*list)[i], fmt::format("{}[{}]", key, i)))
      objects.push_back(*std::move(object));
  }
  return objects;
}

std::map<std::string, std::string> Fields::Texts(const char* key) {
  std::map<std::string, std::string> texts;
  if (std::optional<Fields> object = Object(key)) {
    for (const auto& item : object->object_->items())
      texts[item.key()] = object->Text(item.key().c_str()).value_or("");
    Check(object->Finish());
  }
  return texts;
}

std::vector<std::string> Fields::ListOfTexts(const char* key) {
  const json* list = Take(key);
  if (!list) return {};
  if (list->is_array() && std::ranges::all_of(*list, &json::is_string)) return *list;
  Fail(key, "expected an array of texts");
  return {};
}

absl::Status Fields::Finish() const {
  for (const auto& item : object_->items()) {
    if (known_.contains(item.key())) continue;
    return InvalidArgument("unknown key {}; expected {}", Quote(place_ + item.key().substr(0, 64)),
                           known_.empty() ? "none" : absl::StrJoin(known_, ", "));
  }
  return error_;
}

}  // namespace kvmcore::control
