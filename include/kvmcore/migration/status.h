// How far a guest has got on its way to another host. Plain data.
#pragma once

#include <chrono>
#include <cstdint>

namespace kvmcore {

enum class MigrationStage : uint8_t {
  kNone,
  kChecking,     // The target makes sure that it can run the guest.
  kCopying,      // In rounds, while the guest runs on the source.
  kHandingOver,  // The guest stands still.
  kPostCopy,     // It runs on the target, and the rest of its memory follows.
  kInterrupted,  // The connection was lost after the hand-over. A new one lets the move go on.
  kDone,
  kFailed,
};

// For `Machine::migration`.
struct MigrationStatus {
  MigrationStage stage = MigrationStage::kNone;
  bool is_incoming = false;
  bool is_handed_over = false;  // From then on the source does not run the guest by itself.
  bool uses_post_copy = false;
  uint32_t rounds = 0;
  uint64_t moved_bytes = 0;  // Of pages and blocks, as they crossed the connection.
  uint64_t left_bytes = 0;   // Of this round, or of the post-copy. A target knows only the latter.

  // Only the source knows these two.
  uint32_t cpu_percent = 100;  // The share of the time for which the guest may run.
  // From when it was held until the target said that it had started.
  std::chrono::microseconds pause = {};
};

}  // namespace kvmcore
