// One ITS's path for MSIs: (DeviceID, EventID) to (INTID, target), with an entry for every mapping
// that can deliver. Entries are made with their mappings and never evicted, so a miss is final.
// `Signal` and `AddStats` are for any thread, and the rest for one writer at a time.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/per_cpu.h"
#include "base/read_domain.h"
#include "base/xarray.h"
#include "kvmcore/its/its.h"

namespace kvmcore {

inline constexpr uint32_t kIdCount = 1 << 16;  // Of devices, of a device's events, of collections.

// A device's events are neighbours.
constexpr uint32_t EventKey(uint32_t device, uint32_t event) { return device << 16 | event; }

class TranslationCache {
 public:
  explicit TranslationCache(LpiSink& sink) : sink_(sink) {}

  Delivery Signal(uint32_t device, uint32_t event) {
    // Delivery is inside the section too, so that a grace period also outlasts it.
    const ReadSection section = domain_.Enter();
    Counters& counters = counters_.Local();
    const uint64_t entry =
        (device | event) < kIdCount && enabled_ ? entries_.Load(EventKey(device, event)) : 0;
    (entry != 0 ? counters.hits : counters.misses).fetch_add(1, std::memory_order_relaxed);
    if (entry == 0) return Delivery::kDropped;
    const Delivery delivery =
        sink_.Signal({static_cast<uint32_t>(entry), static_cast<uint32_t>(entry >> 32)});
    if (delivery == Delivery::kDropped) counters.refused.fetch_add(1, std::memory_order_relaxed);
    return delivery;
  }

  // One store, so a racing MSI finds the old translation or the new, and never neither.
  void Set(uint32_t key, std::optional<Lpi> lpi) {
    const uint64_t entry = lpi ? uint64_t{lpi->target} << 32 | lpi->intid : 0;
    const uint64_t old = entries_.Exchange(key, entry);
    if (old == 0 || old == entry) return;
    invalidations_.fetch_add(1, std::memory_order_relaxed);
    stale_ = true;
  }

  void SetEnabled(bool enabled) { stale_ |= enabled_.exchange(enabled) && !enabled; }

  // Returns once no MSI is using a translation that is gone, and says whether that took a wait.
  bool Settle() {
    if (!std::exchange(stale_, false)) return false;
    domain_.Synchronize();
    entries_.Reclaim();
    return true;
  }

  void AddStats(ItsStats& stats) const {
    for (const Counters& counters : counters_.all()) {
      const uint64_t misses = counters.misses;
      stats.hits += counters.hits;
      stats.misses += misses;
      stats.drops += misses + counters.refused;
    }
    stats.invalidations += invalidations_;
  }

 private:
  struct alignas(kFalseSharingRange) Counters {
    std::atomic<uint64_t> hits = 0;
    std::atomic<uint64_t> misses = 0;
    std::atomic<uint64_t> refused = 0;
  };

  LpiSink& sink_;
  ReadDomain domain_;
  PerCpu<Counters> counters_;
  std::atomic<bool> enabled_ = false;
  XArray entries_;
  alignas(kFalseSharingRange) std::atomic<uint64_t> invalidations_ = 0;
  bool stale_ = false;
};

}  // namespace kvmcore
