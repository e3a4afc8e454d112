// A change to what a guest's CPU says of itself. Plain data.
#pragma once

#include <cstdint>

namespace kvmcore {

// Sets the bits of one register that are in `mask` to those of `value`.
struct CpuModifier {
  enum class Kind : uint8_t { kCpuidEax, kCpuidEbx, kCpuidEcx, kCpuidEdx, kMsr, kArmRegister };

  uint64_t AppliedTo(uint64_t bits) const { return (bits & ~mask) | (value & mask); }

  Kind kind;
  uint64_t id;  // A CPUID leaf, an MSR's index, or KVM's id for an arm64 register.
  uint32_t subleaf = 0;
  uint64_t mask = 0;
  uint64_t value = 0;
};

}  // namespace kvmcore
