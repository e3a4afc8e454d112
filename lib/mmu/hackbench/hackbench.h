// hackbench as it ran in 2007, on the model of a shadow MMU: its processes, their sockets, and a
// scheduler that lets a woken task preempt. Thread-safe.
#pragma once

#include <absl/status/statusor.h>

#include "kvmcore/mmu/cr3_model.h"

namespace kvmcore::hackbench {

// A group has 20 senders and 20 receivers, and each sender sends each receiver 100 messages.
inline constexpr uint32_t kTasksInAGroup = 40;
inline constexpr uint64_t kMessagesInAGroup = uint64_t{20} * 20 * 100;

struct Setting {
  uint32_t groups;
  double native_seconds;  // Of the whole run. It tells the scheduler how long a message takes.
  Cr3Scenario scenario = {};
  Cr3Costs costs = {};
};

// Of the part that hackbench times, which begins once every process has been forked.
struct Outcome {
  Cr3Counts counts;
  uint64_t messages_received;
};

// `setting.scenario` is one that `Cr3Model` takes. Its `regions` are not used.
absl::StatusOr<Outcome> Run(const Setting& setting);

}  // namespace kvmcore::hackbench
