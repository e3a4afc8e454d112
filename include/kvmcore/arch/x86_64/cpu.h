// Starts an x86-64 vCPU without firmware, for VMMs that do not use `Machine`. Call it before the
// vCPU first runs.
#pragma once

#include <absl/status/status.h>

#include "kvmcore/base/address.h"
#include "kvmcore/kvm/vcpu.h"

namespace kvmcore::x86_64 {

// Makes `vcpu` begin at `entry` in 32-bit protected mode, with flat segments, no paging and
// interrupts off. `argument` is in EBX. Both lie below 4 GiB.
absl::Status EnterProtectedMode(Vcpu& vcpu, GuestAddress entry, GuestAddress argument = {});

}  // namespace kvmcore::x86_64
