// The options of the two ends of a migration. Plain data.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"
#include "kvmcore/machine/snapshot.h"
#include "kvmcore/migration/status.h"

namespace kvmcore {

// For `Machine::Migrate`.
struct MigrateOptions {
  // The guest is held once its last changes can be sent in this time. Until then it is slowed.
  std::chrono::milliseconds max_pause = std::chrono::milliseconds(300);
  // In place of slowing it, lets it run on the target before all of its memory is there. With a
  // `max_pause` of zero, no memory goes ahead of it.
  bool post_copy = false;
  // The connection counts as lost once the target has been silent for this long.
  std::chrono::milliseconds patience = std::chrono::seconds(10);
  std::stop_token cancel = {};  // It has no effect after the hand-over.
};

// For `Machine::Receive`.
struct ReceiveOptions {
  // One that the guest was restored from or saved to. What that has does not travel.
  std::optional<Snapshot> snapshot = {};
  std::chrono::milliseconds patience = std::chrono::seconds(10);  // As in `MigrateOptions`.
  // Gives a new connection from the source, if the first is lost at the hand-over or later. It is
  // called again and again on a thread of the machine's, and should fail after a tenth of a second.
  std::function<absl::StatusOr<Fd>()> reconnect = {};
  std::chrono::milliseconds reconnect_time = std::chrono::minutes(5);
  // These two count until `Receive` returns. The first is called on its thread.
  std::function<void(const MigrationStatus&)> on_progress = {};
  std::stop_token cancel = {};
};

}  // namespace kvmcore
