#include "arch/x86_64/kvm_clock.h"

#include <linux/kvm.h>

#include <algorithm>
#include <chrono>

#include "arch/arch.h"
#include "arch/x86_64/vcpu_state.h"
#include "base/ioctl.h"

namespace kvmcore::x86_64 {
namespace {

// A step that took longer than this may have lost its CPU, and is tried again.
constexpr int64_t kUndisturbedNanoseconds = 100'000;
constexpr int kClockTries = 5;
// A TSC that is further from the saved one than this was not set, as a software KVM's may not be.
constexpr int64_t kMaxStallNanoseconds = 10'000'000'000;

uint64_t TscOf(const Vcpu& vcpu) {
  constexpr uint32_t kTscMsr = 0x10;
  return GetMsr(vcpu, kTscMsr).value_or(0);
}

uint64_t WallClock() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

int64_t NanosecondsBetween(uint64_t earlier_tsc, uint64_t later_tsc, int kilohertz) {
  constexpr int64_t kMaxCycles = int64_t{1} << 40;  // Minutes, and too few to overflow.
  const auto cycles = static_cast<int64_t>(later_tsc - earlier_tsc);
  return std::clamp(cycles, -kMaxCycles, kMaxCycles) * 1'000'000 / std::max(kilohertz, 1);
}

}  // namespace

absl::Status SaveClock(const Vm& vm, const Vcpu& first, arch::StateItems& saved) {
  ASSIGN_OR_RETURN(const int kilohertz, IOCTL(first.fd(), KVM_GET_TSC_KHZ));
  for (int attempt = 0; attempt < kClockTries; ++attempt) {
    const uint64_t tsc = TscOf(first);
    kvm_clock_data clock{};
    RETURN_IF_ERROR(IOCTL(vm.fd(), KVM_GET_CLOCK, &clock).status());
    const int64_t taken = NanosecondsBetween(tsc, TscOf(first), kilohertz);
    saved.Put(KVM_GET_CLOCK, clock);
    saved.Put(kTscAtClock, tsc);
    saved.Put(kWallClock, WallClock());
    if (taken < kUndisturbedNanoseconds) break;
  }
  return absl::OkStatus();
}

absl::Status RestoreClock(const Vm& vm, const Vcpu& first, const arch::StateItems& saved) {
  ASSIGN_OR_RETURN(const int kilohertz, IOCTL(first.fd(), KVM_GET_TSC_KHZ));
  ASSIGN_OR_RETURN(const kvm_clock_data saved_clock, saved.Get<kvm_clock_data>(KVM_GET_CLOCK));
  // The first release did not save this.
  const uint64_t saved_tsc = saved.Get<uint64_t>(kTscAtClock).value_or(TscOf(first));

  for (int attempt = 0; attempt < kClockTries; ++attempt) {
    const uint64_t tsc = TscOf(first);
    kvm_clock_data clock{};
    const int64_t since_saved = NanosecondsBetween(saved_tsc, tsc, kilohertz);
    const bool tsc_was_restored = std::abs(since_saved) < kMaxStallNanoseconds;
    clock.clock = saved_clock.clock + (tsc_was_restored ? since_saved : 0);
    RETURN_IF_ERROR(IOCTL(vm.fd(), KVM_SET_CLOCK, &clock).status());
    if (NanosecondsBetween(tsc, TscOf(first), kilohertz) < kUndisturbedNanoseconds) break;
  }
  return absl::OkStatus();
}

}  // namespace kvmcore::x86_64

namespace kvmcore::arch {

absl::Status AdvanceClock(BoardState& state) {
  const absl::StatusOr<uint64_t> then = state.chipset.Get<uint64_t>(x86_64::kWallClock);
  if (!then.ok()) return FailedPrecondition("the snapshot is too old to say when it was taken");
  ASSIGN_OR_RETURN(auto clock, state.chipset.Get<kvm_clock_data>(KVM_GET_CLOCK));
  clock.clock += std::max(x86_64::WallClock(), *then) - *then;
  state.chipset.Put(KVM_GET_CLOCK, clock);
  return absl::OkStatus();
}

}  // namespace kvmcore::arch
