#include "arch/x86_64/cpuid.h"
#include "arch/x86_64/entry.h"
#include "base/ioctl.h"
#include "kvmcore/kvm/vm.h"
#include "mmu/random_tables.h"
#include "mmu/shadow/guest_walk.h"
#include "support/files.h"
#include "support/testing.h"

namespace kvmcore::shadow {
namespace {

TEST(GuestWalk, AgreesWithKvmTranslate) {
  const Kvm kvm = Must(Kvm::Open());
  GuestMemory memory;
  // AMD alone reserves the global bit in a top-level entry.
  RandomTables tables(memory, 1, kGlobal);
  const auto vm = Must(Vm::Create(kvm, memory));
  const auto vcpu = Must(vm->CreateVcpu(0));
  const x86_64::Cpuid cpuid = Must(x86_64::SupportedCpuid(kvm));
  Must(x86_64::SetCpuid(*vcpu, cpuid));
  const bool has_1g_pages =
      std::ranges::find(cpuid, 0x8000'0001, &kvm_cpuid_entry2::function)->edx & 1 << 26;
  ASSERT_TRUE(has_1g_pages || !InLab());
  Must(x86_64::EnterLongMode(*vcpu, {}, {}));
  kvm_sregs state{};
  Must(IOCTL(vcpu->fd(), KVM_GET_SREGS, &state));
  state.efer |= 1 << 11;  // NXE.

  std::map<int, int> by_leaf_level;
  for (int round = 0; round < 20'000; ++round) {
    if (round % 50 == 0) {
      state.cr3 = AddressOf(tables.Frame()).value();
      Must(IOCTL(vcpu->fd(), KVM_SET_SREGS, &state));
    }
    Poke(memory, AddressOf(tables.Frame()) + tables.Address().value() % kFrameSize, tables.Entry());
    const VirtualAddress address = tables.Address();
    const auto ours = WalkGuest(memory.View(), k64Bit, FrameOf(GuestAddress(state.cr3)), address);
    ++by_leaf_level[ours ? ours->leaf_level : 0];
    if (ours && ours->leaf_level == 3 && !has_1g_pages) continue;
    kvm_translation theirs{};
    theirs.linear_address = address.value();
    Must(IOCTL(vcpu->fd(), KVM_TRANSLATE, &theirs));
    ASSERT_EQ(ours.has_value(), theirs.valid != 0) << round;
    ASSERT_EQ(ours ? ours->target.value() : ~uint64_t{0}, theirs.physical_address) << round;
  }
  for (const int level : {0, 1, 2, 3}) EXPECT_GT(by_leaf_level[level], 200) << level;
}

}  // namespace
}  // namespace kvmcore::shadow
