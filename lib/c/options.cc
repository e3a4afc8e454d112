#include "c/options.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include "base/time_text.h"
#include "kvmcore/base/units.h"

namespace kvmcore::c {

OptionReader::OptionReader(const kvmcore_options* options, std::vector<Option> defaults)
    : list_(std::move(defaults)) {
  if (options == nullptr) return;
  list_.insert(list_.end(), options->list.begin(), options->list.end());
  cancel_ = options->cancel.get_token();
}

std::vector<Option> OptionReader::All(const std::string& name) {
  known_.insert(name);
  std::vector<Option> all;
  const auto has_the_name = [&](const Option& option) { return option.name == name; };
  std::ranges::copy_if(list_, std::back_inserter(all), has_the_name);
  taken_.insert(taken_.end(), all.begin(), all.end());
  return all;
}

std::optional<Option> OptionReader::Last(const std::string& name) {
  const std::vector<Option> all = All(name);
  if (all.empty()) return std::nullopt;
  taken_.erase(taken_.end() - std::ssize(all), taken_.end() - 1);
  return all.back();
}

bool OptionReader::IsText(const Option& option) {
  if (!option.descriptor && !option.storage) return true;
  Fail(option.name, InvalidArgument("it takes neither a descriptor nor storage"));
  return false;
}

template <typename Value>
std::optional<Value> OptionReader::Checked(const std::string& name, absl::StatusOr<Value> value) {
  if (value.ok()) return *std::move(value);
  Fail(name, value.status());
  return std::nullopt;
}

std::optional<std::string> OptionReader::Text(const std::string& name) {
  const std::optional<Option> option = Last(name);
  if (!option || !IsText(*option)) return std::nullopt;
  return option->value;
}

std::vector<std::string> OptionReader::Texts(const std::string& name) {
  std::vector<std::string> texts;
  for (const Option& option : All(name)) {
    if (IsText(option)) texts.push_back(option.value);
  }
  return texts;
}

std::optional<std::string> OptionReader::Path(const std::string& name) {
  const std::optional<Option> option = Last(name);
  if (!option) return std::nullopt;
  if (!option->storage && !option->value.empty()) return option->value;
  Fail(name, InvalidArgument("it needs a path or a descriptor"));
  return std::nullopt;
}

std::optional<std::string> OptionReader::LastingPath(const std::string& name) {
  const std::optional<std::string> path = Path(name);
  if (!path) return std::nullopt;
  taken_.back().value = std::filesystem::absolute(*path);
  return taken_.back().value;
}

std::optional<uint64_t> OptionReader::Size(const std::string& name) {
  const std::optional<std::string> text = Text(name);
  return text ? Checked(name, ParseSize(*text)) : std::nullopt;
}

std::optional<uint32_t> OptionReader::Count(const std::string& name) {
  const std::optional<std::string> text = Text(name);
  if (!text) return std::nullopt;
  if (uint32_t count = 0; absl::SimpleAtoi(*text, &count)) return count;
  Fail(name, InvalidArgument("{} is not a count", Quote(*text)));
  return std::nullopt;
}

std::optional<std::chrono::milliseconds> OptionReader::Time(const std::string& name) {
  const std::optional<std::string> text = Text(name);
  return text ? Checked(name, ParseTime(*text)) : std::nullopt;
}

bool OptionReader::Flag(const std::string& name) {
  const std::optional<std::string> text = Text(name);
  if (!text) return false;
  bool is_on = true;
  if (!text->empty() && !absl::SimpleAtob(*text, &is_on)) {
    Fail(name, InvalidArgument("{} is neither true nor false", Quote(*text)));
  }
  taken_.pop_back();
  if (is_on) taken_.push_back({.name = name, .value = "", .is_a_flag = true});
  return is_on;
}

std::shared_ptr<const Fd> OptionReader::Descriptor(const std::string& name) {
  const std::optional<Option> option = Last(name);
  if (option && !option->descriptor) Fail(name, InvalidArgument("it needs a descriptor"));
  return option ? option->descriptor : nullptr;
}

std::shared_ptr<Storage> OptionReader::OwnStorage(const std::string& name) {
  const std::optional<Option> option = Last(name);
  if (option && !option->storage) Fail(name, InvalidArgument("it needs storage of your own"));
  return option ? option->storage : nullptr;
}

void OptionReader::Fail(const std::string& name, const absl::Status& why) {
  if (!why.ok()) status_.Update(WithContext("option " + name, why));
}

absl::Status OptionReader::Finish() const {
  for (const Option& option : list_) {
    if (known_.contains(option.name)) continue;
    return InvalidArgument("this call takes no option {}; it takes {}", Quote(option.name),
                           known_.empty() ? "none" : absl::StrJoin(known_, ", "));
  }
  return cancel_.stop_requested() ? absl::CancelledError("the call was cancelled") : status_;
}

}  // namespace kvmcore::c
