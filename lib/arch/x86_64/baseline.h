// What some hosts' CPUs have in common, and so the most that a guest may be told of if it is to
// move among them. As text it is names of features and two numbers, with commas or spaces between:
// "aes,apic,...,xsave,physical_bits=46,capabilities=0x6b".
#pragma once

#include <optional>
#include <span>

#include "arch/x86_64/cpu_features.h"
#include "kvmcore/base/address.h"

namespace kvmcore::x86_64 {

class Baseline {
 public:
  // `capabilities` is the value of IA32_ARCH_CAPABILITIES.
  static Baseline Of(const Cpuid& cpuid, uint64_t capabilities);
  // Of no text at all, it hides nothing.
  static absl::StatusOr<Baseline> CommonTo(std::span<const std::string> texts);

  std::string ToText() const;

  // Fails if the guest could then not address its memory.
  absl::StatusOr<Cpuid> Restrict(Cpuid cpuid, GuestAddress memory_end) const;
  absl::Status Restrict(const Vcpu& vcpu) const;

 private:
  absl::Status Narrow(const std::string& text);
  absl::Status NarrowNumber(const std::string& word);

  std::optional<FeatureNames> features_;
  uint32_t physical_bits_ = 63;
  uint64_t capabilities_ = UINT64_MAX;
};

}  // namespace kvmcore::x86_64
