#include "control/rate_limits.h"

#include <nlohmann/json.hpp>

#include "devices/rate_limiter.h"

namespace kvmcore::control {
namespace {

nlohmann::json BucketJson(const TokenBucket& bucket) {
  if (bucket == TokenBucket()) return nullptr;
  return {{"size", bucket.size},
          {"refill_time", bucket.refill_time.count()},
          {"one_time_burst", bucket.one_time_burst}};
}

}  // namespace

TokenBucket ReadBucket(Fields& parent, const char* key, const TokenBucket& former) {
  constexpr uint64_t kMostTokens = uint64_t{1} << 63;
  constexpr uint64_t kMostMilliseconds = kLongestRefill / std::chrono::milliseconds(1);
  std::optional<Fields> fields = parent.Object(key);
  if (!fields) return former;
  fields->Require({"size", "refill_time"});
  const TokenBucket bucket = {
      .size = fields->Number("size", 0, kMostTokens).value_or(0),
      .refill_time = std::chrono::milliseconds(
          fields->Number("refill_time", 0, kMostMilliseconds).value_or(0)),
      .one_time_burst = fields->Number("one_time_burst", 0, kMostTokens).value_or(0)};
  parent.Check(fields->Finish());
  return bucket.size != 0 && bucket.refill_time.count() != 0 ? bucket : TokenBucket();
}

RateLimit ReadRateLimit(Fields& parent, const char* key, const RateLimit& former) {
  std::optional<Fields> fields = parent.Object(key);
  if (!fields) return former;
  const RateLimit limit = {.bytes = ReadBucket(*fields, "bandwidth", former.bytes),
                           .requests = ReadBucket(*fields, "ops", former.requests)};
  parent.Check(fields->Finish());
  return limit;
}

nlohmann::json RateLimitJson(const RateLimit& limit) {
  if (limit == RateLimit()) return nullptr;
  return {{"bandwidth", BucketJson(limit.bytes)}, {"ops", BucketJson(limit.requests)}};
}

}  // namespace kvmcore::control
