#include "migration/convergence.h"

namespace kvmcore::migration {
namespace {

// A guest would not notice that it was spared this.
constexpr std::chrono::microseconds kNotWorthARound(500);
constexpr int kMaxRoundsAtTheSlowest = 3;

}  // namespace

Convergence::Step Convergence::Next(uint64_t memory_bytes, uint64_t disk_bytes) {
  const uint64_t left = disk_bytes + (defers_memory_ ? 0 : memory_bytes);
  if (left == 0) return Step::kHandOver;
  if (!latest_) return Step::kRound;

  const Seconds pause = latest_->TimeFor(left);
  if (pause < kNotWorthARound) return Step::kHandOver;
  const bool is_gaining = left <= latest_->bytes - latest_->bytes / 5;
  if (is_gaining) return Step::kRound;
  // No disk's changes fit in a pause of zero, which asks only for the shortest that can be had.
  if (pause <= max_pause_ || max_pause_ == Seconds::zero()) return Step::kHandOver;

  if (!may_post_copy_ || defers_memory_) return SlowDown();
  defers_memory_ = true;
  return Next(memory_bytes, disk_bytes);
}

Convergence::Step Convergence::SlowDown() {
  if (cpu_percent_ > 1) {
    cpu_percent_ /= 2;
    return Step::kRound;
  }
  return ++rounds_at_the_slowest_ < kMaxRoundsAtTheSlowest ? Step::kRound : Step::kGiveUp;
}

}  // namespace kvmcore::migration
