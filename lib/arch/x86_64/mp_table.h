// Describes the CPUs and the interrupt wiring to a kernel that has no ACPI.
#pragma once

#include <cstdint>
#include <string>

namespace kvmcore::x86_64 {

// The bytes that go at `kMpTable`, beginning with the floating pointer.
std::string BuildMpTable(uint32_t vcpus);

}  // namespace kvmcore::x86_64
