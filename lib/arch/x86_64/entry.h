// The boot CPU's state at a 64-bit entry point. The 32-bit counterpart is public.
#pragma once

#include <absl/status/status.h>

#include "kvmcore/kvm/vcpu.h"
#include "kvmcore/memory/guest_memory.h"

namespace kvmcore::x86_64 {

// Writes a GDT, and page tables that map the first 4 GiB to themselves.
absl::Status WriteLongModeTables(GuestMemory& memory);

// Makes `vcpu` begin at `entry` on those tables, with `argument` in RSI.
absl::Status EnterLongMode(Vcpu& vcpu, GuestAddress entry, GuestAddress argument);

}  // namespace kvmcore::x86_64
