#include "devices/entropy/kind.h"

#include <absl/strings/str_split.h>

#include "base/flat_buffer.h"
#include "devices/entropy/entropy.h"
#include "entropy_generated.h"

namespace kvmcore::entropy {
namespace {

class EntropyKind final : public DeviceKind<RateLimit> {
 public:
  std::string_view name() const override { return "entropy"; }

  absl::Status Complete(RateLimit& limit, Completion& /*completion*/) const override {
    return CheckRateLimit(limit);
  }

  absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const RateLimit& limit) const override {
    return std::make_shared<Entropy>(limit);
  }

  DeviceRecord Split(const RateLimit& limit) const override {
    saved::ShapeT shape;
    shape.rate_limit = NumbersOf(limit);
    return {.shape = shape.rate_limit.empty() ? "" : Pack(shape)};
  }

  absl::StatusOr<RateLimit> Join(const DeviceRecord& record) const override {
    if (record.shape.empty()) return RateLimit();
    ASSIGN_OR_RETURN(const auto shape, Unpack<saved::ShapeT>(record.shape));
    return RateLimitFrom(shape.rate_limit);
  }

  DeviceFlag flag() const override {
    return {.name = "--entropy",
            .value_name = "[bandwidth=SIZE][,ops=N]",
            .help = "Give the guest random numbers, at most so many a second",
            .value_is_optional = true};
  }

  absl::StatusOr<RateLimit> ParseFlag(const std::string& value) const override {
    RateLimit limit;
    for (const absl::string_view option : absl::StrSplit(value, ',', absl::SkipEmpty())) {
      const std::pair<std::string, std::string> parts = absl::StrSplit(option, '=');
      ASSIGN_OR_RETURN(const bool is_known, ApplyRateOption(parts.first, parts.second, limit));
      if (!is_known)
        return InvalidArgument("expected bandwidth= or ops=, not {}", Quote(parts.first));
    }
    return limit;
  }
};

}  // namespace

const DeviceKind<RateLimit>& Kind() {
  static const EntropyKind kind;
  return kind;
}

}  // namespace kvmcore::entropy
