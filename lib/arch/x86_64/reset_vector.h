// The only firmware code that the machine has. Linux reboots a hardware-reduced ACPI platform that
// has no EFI by jumping to the BIOS's reset vector, in real mode.
#pragma once

#include <array>
#include <cstdint>

#include "arch/x86_64/layout.h"
#include "base/bits.h"
#include "kvmcore/memory/guest_memory.h"

namespace kvmcore::x86_64 {

inline absl::Status WriteResetVector(GuestMemory& memory) {
  static constexpr auto kCode = std::to_array<uint8_t>({
      0xba,
      kResetPort & 0xff,
      kResetPort >> 8,  // mov dx, kResetPort
      0xb0,
      kResetValue,  // mov al, kResetValue
      0xee,         // out dx, al
      0xeb,
      0xfe,  // jmp $
  });
  return memory.Write(kResetVector, BytesOf(kCode));
}

}  // namespace kvmcore::x86_64
