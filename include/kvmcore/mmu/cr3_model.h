// What switching tasks costs a guest under shadow paging, with and without a cr3 cache, found by
// running a small model of a guest on real x86-64 tables. Thread-compatible.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include <absl/status/statusor.h>

#include "kvmcore/mmu/task_switches.h"

namespace kvmcore {

// The designs that are compared.
enum class ShadowMode : uint8_t {
  kNoPageCache,    // A switch throws away the shadows of the address space that it leaves.
  kPageCache,      // They stay, but every switch exits.
  kCr3Cache,       // A switch to a cached root does not exit.
  kPreviousRoots,  // Today's KVM: the most recently used roots are pinned, and every switch exits.
};

// Which root leaves a full cache.
enum class Replacement : uint8_t { kRoundRobin, kLeastRecentlyUsed };

// The host's design and the guest's habits. The constants bound the fields.
struct Cr3Scenario {
  static constexpr uint32_t kMaxEntries = 1024;
  static constexpr uint32_t kMinShadowPages = 8;
  static constexpr uint32_t kMaxShadowPages = 65536;
  static constexpr uint32_t kMaxPagesTouched = 512;
  static constexpr uint32_t kMaxRegions = 3;

  ShadowMode mode = ShadowMode::kCr3Cache;
  uint32_t entries = 4;  // Roots that each CPU caches, the running one included.
  Replacement replacement = Replacement::kRoundRobin;  // Of the cr3 cache.
  uint32_t shadow_pages = 2048;                        // For the whole guest.
  bool tlb_survives_exits = false;                     // As it does with VPIDs or ASIDs.

  // What a trace cannot tell. After each switch a task touches this many pages, half of them the
  // kernel's. Its own lie in regions far apart, as its program, libraries and stack do.
  uint32_t pages_touched = 8;
  uint32_t regions = 3;
};

// Microseconds. The defaults reproduce the two-task switch that Ingo Molnar measured in 2007.
struct Cr3Costs {
  double cr3_load = 0.49;  // What a switch that does not exit costs a guest more than a host.
  double exit = 4.26;      // To the host and back.
  double tlb_flush = 0.5;  // Global entries included.
  double fault = 1.07;     // The host's work on a page fault, beside the exit.
};

// What has happened on one CPU, or on all.
struct Cr3Counts {
  uint64_t switches = 0;
  uint64_t cr3_loads = 0;  // The switches that change address space.
  uint64_t hits = 0;       // The loads that find their root cached.
  // Exits, by cause.
  uint64_t cr3_exits = 0;
  uint64_t shadow_faults = 0;          // The guest's tables allow what the shadow lacks.
  uint64_t accessed_dirty_faults = 0;  // The guest's entry needed one of those bits, and no more.
  uint64_t table_writes = 0;           // To a guest table, which its shadow write-protects.
  uint64_t guest_faults = 0;           // The guest's tables forbid the access.

  uint64_t tlb_flushes = 0;     // Global entries included.
  uint64_t pages_recycled = 0;  // Shadow pages that were freed for want of room.

  uint64_t exits() const;   // Of every cause.
  double hit_rate() const;  // Of `cr3_loads`, from 0 to 1.
  // The time that these add to a native run.
  double ModelledSeconds(const Cr3Costs& costs = {}) const;

  Cr3Counts& operator+=(const Cr3Counts& other);
  bool operator==(const Cr3Counts&) const = default;
};

class Cr3Model {
 public:
  static constexpr uint32_t kMaxCpus = 4096;
  static constexpr uint32_t kMaxLiveTasks = 32768;

  // Refuses a scenario that is out of bounds as an invalid argument.
  static absl::StatusOr<std::unique_ptr<Cr3Model>> Create(const Cr3Scenario& scenario);
  virtual ~Cr3Model() = default;

  // A CPU or a task comes to be when it is first named.
  virtual absl::Status Switch(const TaskSwitch& event) = 0;

  // So far, by the CPU's number and added up.
  virtual std::map<uint32_t, Cr3Counts> CountsByCpu() const = 0;
  Cr3Counts Total() const;
};

}  // namespace kvmcore
