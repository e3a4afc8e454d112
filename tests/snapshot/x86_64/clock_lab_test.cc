// This needs a KVM that can set the TSC, which a software one may not.
#include <linux/kvm.h>

#include "kvmcore/machine/machine.h"
#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(SavedClock, StaysInStepWithTheTsc) {
  const SnapshotShelf shelf;
  const auto save = [&](Machine& machine, const std::string& name) {
    machine.Pause();
    Must(machine.Start());
    Must(machine.Save(shelf[name], {}));
    const SavedState state = Must(Decode(Must(snapshot::ReadState(shelf[name].state)).contents));
    return std::chrono::nanoseconds(
        Must(state.board.chipset.Get<kvm_clock_data>(KVM_GET_CLOCK)).clock);
  };
  const auto before =
      save(*Must(Machine::Create({.kernel = GuestPath("counter"), .memory = 8_MiB})), "a");

  // As if the host had lost its CPU for five seconds between setting the one and the other.
  RewriteState(shelf["a"], shelf["late"], [](SavedState& state) {
    constexpr uint64_t kTsc = (uint64_t{1} << 32) + 0x10;
    arch::StateItems& vcpu = state.board.vcpus[0];
    const uint64_t cycles = Must(vcpu.Get<int>(KVM_GET_TSC_KHZ)) * uint64_t{5000};
    vcpu.Put(kTsc, Must(vcpu.Get<uint64_t>(kTsc)) + cycles);
  });
  const Snapshot late = Must(Snapshot::Open(shelf["late"]));
  const auto after = save(*Must(Machine::Restore(late, late.config())), "b");
  EXPECT_GT(after - before, std::chrono::milliseconds(4500));
}

}  // namespace
}  // namespace kvmcore
