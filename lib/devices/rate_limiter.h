// Holds a device's requests to a `RateLimit`. A request is let through while there are any tokens,
// and may leave a debt, so one of any size gets its turn and the rate still holds. For one thread.
#pragma once

#include <chrono>
#include <vector>

#include <absl/status/statusor.h>

#include "devices/count.h"
#include "kvmcore/devices/config.h"
#include "kvmcore/devices/virtio.h"

namespace kvmcore {

inline constexpr std::chrono::days kLongestRefill(365);

class RateLimiter {
 public:
  using Clock = std::chrono::steady_clock;

  explicit RateLimiter(const RateLimit& limit = {}) { Set(limit); }

  // A bucket that changes begins full.
  void Set(const RateLimit& limit);
  const RateLimit& limit() const { return limit_; }
  bool is_on() const { return bytes_.is_on() || requests_.is_on(); }
  // How often it has begun to hold requests back. From any thread.
  uint64_t times_throttled() const { return times_throttled_; }

  // How long the next request must wait.
  Clock::duration Delay(Clock::time_point now);
  // For a request that is there. If it may not go, `Watch` waits for its turn.
  bool Admits();
  // The queue's next request, if it may go.
  std::optional<VirtioChain> Pop(VirtioQueue& queue);
  // For each request that has gone.
  void Charge(uint64_t bytes);

  void Watch(Poller& poller);

 private:
  class Bucket {
   public:
    explicit Bucket(const TokenBucket& config = {});

    bool is_on() const { return tokens_a_second_ > 0; }
    void Refill(double seconds);
    double SecondsUntilAToken() const;
    void Take(double tokens);

   private:
    double size_ = 0;
    double tokens_a_second_ = 0;
    double tokens_ = 0;
    double burst_ = 0;
  };

  RateLimit limit_;
  Bucket bytes_;
  Bucket requests_;
  Clock::time_point refilled_;
  bool is_holding_back_ = false;
  bool owes_a_turn_ = false;  // To a request that was refused, even if another has gone since.
  Count times_throttled_;
};

// A limit as snapshots have it: for each bucket its size, milliseconds and burst. Empty for none.
std::vector<uint64_t> NumbersOf(const RateLimit& limit);
absl::StatusOr<RateLimit> RateLimitFrom(const std::vector<uint64_t>& numbers);

absl::Status CheckRateLimit(const RateLimit& limit);

// Takes a flag's option "bandwidth=SIZE" or "ops=N", which are for a second. False if it is
// neither.
absl::StatusOr<bool> ApplyRateOption(const std::string& key, const std::string& value,
                                     RateLimit& limit);

// Takes the buckets that `given` has.
void OverrideRateLimit(const RateLimit& given, RateLimit& limit);

}  // namespace kvmcore
