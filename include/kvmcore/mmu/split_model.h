// What turning on dirty logging costs in arm64 stage-2 tables, found by doing it to real tables in
// this process. It leaves out TLB maintenance and locks, so its times are modelled. Thread-safe.
#pragma once

#include <cstdint>

#include <absl/status/statusor.h>

#include "kvmcore/base/units.h"

namespace kvmcore {

// What maps the slot before it is split.
enum class Backing : uint8_t {
  kPages,
  kLevel2Blocks,  // Transparent huge pages: 2 MiB with a 4 KiB granule.
  kLevel1Blocks,  // 1 GiB, and only with a 4 KiB granule.
};

// For `ModelSplit`.
struct SplitScenario {
  uint64_t memory = 64_GiB;  // One slot, all mapped. Up to 1 TiB, rounded up to whole granules.
  Backing backing = Backing::kLevel2Blocks;
  uint64_t granule = 4_KiB;  // Or 16 or 64 KiB.
  int address_bits = 48;     // Or 40.
  // In pieces of 64 pages, as when the log is cleared by hand, and not all at once.
  bool as_log_is_cleared = false;
};

// Of write-protecting the slot and splitting it into pages.
struct SplitCost {
  uint64_t entries_visited;
  double seconds;
};

// The tables' memory, and the same work done in two ways.
struct SplitReport {
  uint64_t table_bytes_before;
  uint64_t table_bytes_after;
  SplitCost every_level;
  SplitCost skipping_levels;  // The split's walk leaves out the levels that cannot hold a block.
};

// Takes as much memory as the tables do: with a 4 KiB granule, 2 MiB for each GiB.
absl::StatusOr<SplitReport> ModelSplit(const SplitScenario& scenario);

}  // namespace kvmcore
