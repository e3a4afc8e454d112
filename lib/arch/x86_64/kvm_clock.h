// Saves and restores kvmclock in step with the TSC. Linux compares the two, and gives up the TSC if
// they drift apart by a millisecond, which is less than a busy host can take between two calls.
#pragma once

#include "arch/state_items.h"
#include "kvmcore/kvm/vcpu.h"
#include "kvmcore/kvm/vm.h"

namespace kvmcore::x86_64 {

// The id, among the chipset's items, of the first vCPU's TSC at the instant of the saved clock.
inline constexpr uint64_t kTscAtClock = 0x101;
// And that of the host's wall clock then, in nanoseconds.
inline constexpr uint64_t kWallClock = 0x102;

absl::Status SaveClock(const Vm& vm, const Vcpu& first, arch::StateItems& saved);
// Call it once the vCPU has its TSC. The clock goes on from where it stood.
absl::Status RestoreClock(const Vm& vm, const Vcpu& first, const arch::StateItems& saved);

}  // namespace kvmcore::x86_64
