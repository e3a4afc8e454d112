// Decides after each round of a migration what comes next. Thread-compatible.
//
// Rounds go on while each leaves a fifth less than it took. After one that does not, the guest is
// held if the rest fits in its pause. Otherwise its memory is left for a post-copy, or it gets half
// as much CPU time as before. So there are only so many rounds, however fast it writes.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace kvmcore::migration {

class Convergence {
 public:
  using Seconds = std::chrono::duration<double>;

  enum class Step : uint8_t { kRound, kHandOver, kGiveUp };

  // These are as in `MigrateOptions`.
  Convergence(Seconds max_pause, bool may_post_copy)
      : max_pause_(max_pause),
        may_post_copy_(may_post_copy),
        defers_memory_(max_pause == Seconds::zero()) {}

  // For what has yet to be sent.
  Step Next(uint64_t memory_bytes, uint64_t disk_bytes);
  void NoteRound(uint64_t bytes, Seconds time) { latest_ = {.bytes = bytes, .time = time}; }

  // Whether the memory is left out of further rounds, and follows the guest.
  bool defers_memory() const { return defers_memory_; }
  uint32_t cpu_percent() const { return cpu_percent_; }

 private:
  struct Round {
    Seconds TimeFor(uint64_t others) const {
      return time * static_cast<double>(others) / static_cast<double>(bytes);
    }

    uint64_t bytes;
    Seconds time;
  };

  Step SlowDown();

  const Seconds max_pause_;
  const bool may_post_copy_;
  bool defers_memory_;
  std::optional<Round> latest_;
  uint32_t cpu_percent_ = 100;
  int rounds_at_the_slowest_ = 0;
};

}  // namespace kvmcore::migration
