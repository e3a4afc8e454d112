#include "devices/rate_limiter.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "kvmcore/base/units.h"

namespace kvmcore {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Seconds kLongestDelay = std::chrono::hours(1);  // It is then asked again.

}  // namespace

RateLimiter::Bucket::Bucket(const TokenBucket& config) {
  if (config.size == 0 || config.refill_time.count() <= 0) return;
  size_ = static_cast<double>(config.size);
  tokens_a_second_ = size_ / Seconds(config.refill_time).count();
  tokens_ = size_;
  burst_ = static_cast<double>(config.one_time_burst);
}

void RateLimiter::Bucket::Refill(double seconds) {
  tokens_ = std::min(size_, tokens_ + seconds * tokens_a_second_);
}

double RateLimiter::Bucket::SecondsUntilAToken() const {
  // Any part of one will do, or a bucket of one would spill what comes while the thread wakes up.
  constexpr double kEnough = 0.001;
  if (!is_on() || burst_ > 0 || tokens_ >= kEnough) return 0;
  return (kEnough - tokens_) / tokens_a_second_;
}

void RateLimiter::Bucket::Take(double tokens) {
  const double of_the_burst = std::min(burst_, tokens);
  burst_ -= of_the_burst;
  tokens_ -= tokens - of_the_burst;
}

void RateLimiter::Set(const RateLimit& limit) {
  if (limit.bytes != limit_.bytes) bytes_ = Bucket(limit.bytes);
  if (limit.requests != limit_.requests) requests_ = Bucket(limit.requests);
  limit_ = limit;
  is_holding_back_ = false;
}

RateLimiter::Clock::duration RateLimiter::Delay(Clock::time_point now) {
  const double passed = Seconds(now - std::exchange(refilled_, now)).count();
  bytes_.Refill(passed);
  requests_.Refill(passed);
  const Seconds delay(std::max(bytes_.SecondsUntilAToken(), requests_.SecondsUntilAToken()));
  return std::chrono::ceil<Clock::duration>(std::min(delay, kLongestDelay));
}

bool RateLimiter::Admits() {
  if (!is_on()) return true;
  const bool must_wait = Delay(Clock::now()).count() > 0;
  if (must_wait && !is_holding_back_) times_throttled_ += 1;
  is_holding_back_ = must_wait;
  owes_a_turn_ |= must_wait;
  return !must_wait;
}

std::optional<VirtioChain> RateLimiter::Pop(VirtioQueue& queue) {
  if (!is_on()) return queue.Pop();
  const bool has_a_request = queue.Backlog().value_or(0) != 0;
  return has_a_request && Admits() ? queue.Pop() : std::nullopt;
}

void RateLimiter::Charge(uint64_t bytes) {
  if (bytes_.is_on()) bytes_.Take(static_cast<double>(bytes));
  if (requests_.is_on()) requests_.Take(1);
}

void RateLimiter::Watch(Poller& poller) {
  if (!owes_a_turn_) return;
  const Clock::duration delay = Delay(Clock::now());
  if (delay.count() == 0) {  // The request may be gone, as after a reset, so one turn is enough.
    owes_a_turn_ = false;
    is_holding_back_ = false;
  }
  poller.WakeWithin(std::chrono::ceil<std::chrono::milliseconds>(delay));
}

std::vector<uint64_t> NumbersOf(const RateLimit& limit) {
  std::vector<uint64_t> numbers;
  if (limit == RateLimit()) return numbers;
  for (const TokenBucket& bucket : {limit.bytes, limit.requests}) {
    numbers.insert(numbers.end(), {bucket.size, static_cast<uint64_t>(bucket.refill_time.count()),
                                   bucket.one_time_burst});
  }
  return numbers;
}

absl::StatusOr<RateLimit> RateLimitFrom(const std::vector<uint64_t>& numbers) {
  if (numbers.empty()) return RateLimit();
  if (numbers.size() != 6) return DataLoss("a rate limit is damaged");
  const auto bucket_at = [&](size_t first) {
    return TokenBucket{.size = numbers[first],
                       .refill_time = std::chrono::milliseconds(numbers[first + 1]),
                       .one_time_burst = numbers[first + 2]};
  };
  const RateLimit limit = {.bytes = bucket_at(0), .requests = bucket_at(3)};
  RETURN_IF_ERROR(CheckRateLimit(limit));
  return limit;
}

absl::Status CheckRateLimit(const RateLimit& limit) {
  for (const TokenBucket& bucket : {limit.bytes, limit.requests}) {
    if (bucket.refill_time.count() >= 0 && bucket.refill_time <= kLongestRefill) continue;
    return InvalidArgument("a bucket refills in at most a year, not {} ms",
                           bucket.refill_time.count());
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> ApplyRateOption(const std::string& key, const std::string& value,
                                     RateLimit& limit) {
  if (key != "bandwidth" && key != "ops") return false;
  const std::string amount(absl::StripSuffix(absl::StripAsciiWhitespace(value), "/s"));
  uint64_t size = 0;
  if (key == "bandwidth") {
    ASSIGN_OR_RETURN(size, ParseSize(amount));
  } else if (!absl::SimpleAtoi(amount, &size)) {
    return InvalidArgument("expected ops= and a number for each second, not {}", Quote(value));
  }
  TokenBucket& bucket = key == "bandwidth" ? limit.bytes : limit.requests;
  bucket = {.size = size, .refill_time = std::chrono::seconds(1)};
  return true;
}

void OverrideRateLimit(const RateLimit& given, RateLimit& limit) {
  if (given.bytes != TokenBucket()) limit.bytes = given.bytes;
  if (given.requests != TokenBucket()) limit.requests = given.requests;
}

}  // namespace kvmcore
