// The LPI half of GICv3 redistributors, in software: a sink for emulators. Thread-safe. Every
// `target` is below the count that it was created with.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "kvmcore/its/lpi_sink.h"
#include "kvmcore/memory/guest_memory.h"

namespace kvmcore {

// One's registers. What is pending is saved in the guest's own table.
struct RedistributorState {
  bool lpis_enabled = false;  // GICR_CTLR.EnableLPIs
  uint64_t propbaser = 0;
  uint64_t pendbaser = 0;

  bool operator==(const RedistributorState&) const = default;
};

// `Invalidate` and `InvalidateAll` also serve GICR_INVLPIR and GICR_INVALLR, from any thread.
class Redistributors : public LpiSink {
 public:
  // From 1 to 4,096 of them, with LPIs off. `memory` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Redistributors>> Create(GuestMemory& memory,
                                                                uint32_t count);

  // For a write to GICR_CTLR. Turning LPIs on reads the property and pending tables, and turning
  // them off writes the pending table. Fails if a table is outside RAM; LPIs are then off.
  virtual absl::Status EnableLpis(uint32_t target, uint64_t propbaser, uint64_t pendbaser) = 0;
  virtual absl::Status DisableLpis(uint32_t target) = 0;

  // Takes the enabled, pending LPI of the highest priority, if that is numerically below
  // `priority_mask`, and returns its INTID. Among equals the lowest INTID comes first.
  virtual std::optional<uint32_t> Acknowledge(uint32_t target, uint8_t priority_mask) = 0;
  std::optional<uint32_t> Acknowledge(uint32_t target) { return Acknowledge(target, 0xff); }

  // For a vCPU's thread, after `Acknowledge` found nothing: sleeps until that may have changed, or
  // until `Wake`, which also ends the next wait if there is none now.
  virtual void Wait(uint32_t target) = 0;
  virtual void Wake(uint32_t target) = 0;

  // Writes the pending tables; stop devices first, and save memory afterwards.
  virtual absl::StatusOr<std::vector<RedistributorState>> Save() = 0;
  // Forgets what is pending and reads the tables. Default states reset. An error leaves LPIs off.
  virtual absl::Status Restore(std::span<const RedistributorState> states) = 0;
};

}  // namespace kvmcore
