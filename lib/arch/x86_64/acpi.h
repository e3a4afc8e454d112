// Describes the machine to the guest as a hardware-reduced ACPI platform. A guest that reads this
// uses kvm-clock and its local APIC, and no PIT, PIC, CMOS clock or ACPI interrupt.
#pragma once

#include <string>

#include "arch/arch.h"

namespace kvmcore::x86_64 {

// The bytes that go at `kAcpiTables`, beginning with the root pointer.
std::string BuildAcpiTables(const arch::Platform& platform);

}  // namespace kvmcore::x86_64
