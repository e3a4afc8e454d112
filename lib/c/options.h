// Options as the caller has given them, and how one call reads them.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "c/storage.h"
#include "kvmcore/base/fd.h"

namespace kvmcore::c {

inline constexpr size_t kMaxOptions = 4096;

struct Option {
  std::string name;
  std::string value;  // For a descriptor it begins with that one's path.
  std::shared_ptr<const Fd> descriptor = {};
  std::shared_ptr<Storage> storage = {};
  bool is_a_flag = false;  // As its reader has found.
};

}  // namespace kvmcore::c

struct kvmcore_options {  // NOLINT(readability-identifier-naming)
  std::vector<kvmcore::c::Option> list;
  std::stop_source cancel;
};

namespace kvmcore::c {

// Each getter gives nothing for an option that is missing or wrong, and `Finish` tells of the first
// that was wrong. Of one that is not a list, the last counts.
class OptionReader {
 public:
  // `options` may be null. They come after `defaults`.
  explicit OptionReader(const kvmcore_options* options, std::vector<Option> defaults = {});

  std::optional<std::string> Text(const std::string& name);
  std::vector<std::string> Texts(const std::string& name);
  std::optional<std::string> Path(const std::string& name);
  // The same, made absolute, since the caller may change its working directory.
  std::optional<std::string> LastingPath(const std::string& name);
  std::optional<uint64_t> Size(const std::string& name);
  std::optional<uint32_t> Count(const std::string& name);
  std::optional<std::chrono::milliseconds> Time(const std::string& name);
  bool Flag(const std::string& name);
  std::shared_ptr<const Fd> Descriptor(const std::string& name);
  std::shared_ptr<Storage> OwnStorage(const std::string& name);
  // With no check of what kind they are.
  std::vector<Option> All(const std::string& name);

  void Fail(const std::string& name, const absl::Status& why);
  // Also refuses an option that nobody has asked for, and a call that is cancelled already.
  absl::Status Finish() const;

  const std::stop_token& cancel() const { return cancel_; }
  // Those that have been asked for, each once unless it is a list, and with flags in plain form.
  const std::vector<Option>& taken() const { return taken_; }

 private:
  std::optional<Option> Last(const std::string& name);
  bool IsText(const Option& option);
  template <typename Value>
  std::optional<Value> Checked(const std::string& name, absl::StatusOr<Value> value);

  std::vector<Option> list_;
  std::stop_token cancel_;
  std::set<std::string> known_;
  std::vector<Option> taken_;
  absl::Status status_;
};

}  // namespace kvmcore::c
