#include "arch/x86_64/entry.h"

#include <asm/processor-flags.h>

#include <array>
#include <vector>

#include "arch/x86_64/layout.h"
#include "base/bits.h"
#include "base/ioctl.h"
#include "kvm/uapi.h"
#include "kvmcore/arch/x86_64/cpu.h"

namespace kvmcore::x86_64 {
namespace {

// Linux's boot protocol fixes the selectors.
constexpr uint16_t kCodeSelector = 0x10;
constexpr uint16_t kDataSelector = 0x18;
constexpr std::array<uint64_t, 4> kDescriptors = {0, 0, 0x00af9b000000ffff, 0x00cf93000000ffff};

constexpr uint64_t kEferLongMode = 1 << 8 | 1 << 10;  // Enabled and active.

kvm_segment FlatSegment(uint16_t selector, uint8_t type) {
  kvm_segment segment{};
  segment.limit = 0xffffffff;
  segment.selector = selector;
  segment.type = type;
  segment.present = segment.s = segment.g = segment.db = 1;
  return segment;
}

absl::StatusOr<kvm_sregs> ProtectedModeState(const Vcpu& vcpu) {
  constexpr uint8_t kExecuteRead = 0xb;
  constexpr uint8_t kReadWrite = 0x3;
  kvm_sregs state{};
  RETURN_IF_ERROR(IOCTL(vcpu.fd(), KVM_GET_SREGS, &state).status());
  state.cs = FlatSegment(kCodeSelector, kExecuteRead);
  state.ds = state.es = state.fs = state.gs = state.ss = FlatSegment(kDataSelector, kReadWrite);
  state.tr.limit = 0x67;
  state.cr0 = X86_CR0_PE | X86_CR0_ET;
  return state;
}

absl::Status Enter(const Vcpu& vcpu, const kvm_sregs& state, GuestAddress entry,
                   GuestAddress argument) {
  kvm_regs registers{};
  registers.rip = entry.value();
  registers.rbx = registers.rsi = argument.value();
  registers.rflags = X86_EFLAGS_FIXED;
  RETURN_IF_ERROR(IOCTL(vcpu.fd(), KVM_SET_SREGS, &state).status());
  return IOCTL(vcpu.fd(), KVM_SET_REGS, &registers).status();
}

}  // namespace

absl::Status EnterProtectedMode(Vcpu& vcpu, GuestAddress entry, GuestAddress argument) {
  if (entry.value() >= 4_GiB || argument.value() >= 4_GiB) {
    return InvalidArgument("entry {} or argument {} is out of 32-bit reach", entry, argument);
  }
  ASSIGN_OR_RETURN(const kvm_sregs state, ProtectedModeState(vcpu));
  return Enter(vcpu, state, entry, argument);
}

absl::Status WriteLongModeTables(GuestMemory& memory) {
  constexpr size_t kEntries = 512;
  constexpr size_t kDirectories = 4;
  constexpr uint64_t kPresentWritable = 0b11;
  constexpr uint64_t kLargePage = 1 << 7;
  const auto link_to = [](size_t table) {
    return (kPageTables.value() + table * kFrameSize) | kPresentWritable;
  };

  // The PML4, the PDPT, and the page directories.
  std::vector<uint64_t> tables((2 + kDirectories) * kEntries);
  tables[0] = link_to(1);
  for (size_t i = 0; i < kDirectories; ++i) tables[kEntries + i] = link_to(2 + i);
  for (size_t i = 0; i < kDirectories * kEntries; ++i) {
    tables[2 * kEntries + i] = i * 2_MiB | kLargePage | kPresentWritable;
  }
  RETURN_IF_ERROR(memory.Write(kPageTables, std::as_bytes(std::span(tables))));
  return memory.Write(kGdt, BytesOf(kDescriptors));
}

absl::Status EnterLongMode(Vcpu& vcpu, GuestAddress entry, GuestAddress argument) {
  ASSIGN_OR_RETURN(kvm_sregs state, ProtectedModeState(vcpu));
  state.cs.l = 1;
  state.cs.db = 0;
  state.gdt.base = kGdt.value();
  state.gdt.limit = sizeof(kDescriptors) - 1;
  state.cr0 |= X86_CR0_PG;
  state.cr3 = kPageTables.value();
  state.cr4 |= X86_CR4_PAE;
  state.efer |= kEferLongMode;
  return Enter(vcpu, state, entry, argument);
}

}  // namespace kvmcore::x86_64
