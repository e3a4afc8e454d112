#include "mmu/cr3_counts.h"

#include <array>

namespace kvmcore {
namespace {

constexpr std::array kEveryCount = {&Cr3Counts::switches,      &Cr3Counts::cr3_loads,
                                    &Cr3Counts::hits,          &Cr3Counts::cr3_exits,
                                    &Cr3Counts::shadow_faults, &Cr3Counts::accessed_dirty_faults,
                                    &Cr3Counts::table_writes,  &Cr3Counts::guest_faults,
                                    &Cr3Counts::tlb_flushes,   &Cr3Counts::pages_recycled};

}  // namespace

uint64_t Cr3Counts::exits() const {
  return cr3_exits + shadow_faults + accessed_dirty_faults + table_writes + guest_faults;
}

double Cr3Counts::hit_rate() const {
  return cr3_loads == 0 ? 0 : static_cast<double>(hits) / static_cast<double>(cr3_loads);
}

double Cr3Counts::ModelledSeconds(const Cr3Costs& costs) const {
  const auto each = [](uint64_t count, double cost) { return static_cast<double>(count) * cost; };
  return 1e-6 * (each(cr3_loads, costs.cr3_load) + each(exits(), costs.exit) +
                 each(tlb_flushes, costs.tlb_flush) + each(exits() - cr3_exits, costs.fault));
}

Cr3Counts& Cr3Counts::operator+=(const Cr3Counts& other) {
  for (const auto count : kEveryCount) this->*count += other.*count;
  return *this;
}

Cr3Counts CountsSince(const Cr3Counts& earlier, Cr3Counts now) {
  for (const auto count : kEveryCount) now.*count -= earlier.*count;
  return now;
}

}  // namespace kvmcore
