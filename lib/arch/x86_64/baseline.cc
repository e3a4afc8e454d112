#include "arch/x86_64/baseline.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "arch/x86_64/vcpu_state.h"
#include "base/status.h"

namespace kvmcore::x86_64 {
namespace {

// Of the capabilities, these two warn of a flaw. Hiding one would leave the guest undefended.
constexpr uint64_t kWarnings = Bits({2, 19});  // RSBA and RRSBA.

}  // namespace

Baseline Baseline::Of(const Cpuid& cpuid, uint64_t capabilities) {
  Baseline baseline;
  baseline.features_ = FeatureNamesIn(cpuid);
  baseline.physical_bits_ = PhysicalAddressBits(cpuid);
  baseline.capabilities_ = capabilities;
  return baseline;
}

std::string Baseline::ToText() const {
  return fmt::format("{},physical_bits={},capabilities={:#x}",
                     absl::StrJoin(features_.value_or(FeatureNames()), ","), physical_bits_,
                     capabilities_);
}

absl::StatusOr<Baseline> Baseline::CommonTo(std::span<const std::string> texts) {
  Baseline baseline;
  for (const std::string& text : texts) RETURN_IF_ERROR(baseline.Narrow(text));
  return baseline;
}

absl::Status Baseline::Narrow(const std::string& text) {
  const FeatureNames known = AllFeatureNames();
  const FeatureNames so_far = features_.value_or(known);
  FeatureNames common;
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(text), absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty());
  for (const std::string& word : words) {
    if (!known.contains(word)) RETURN_IF_ERROR(NarrowNumber(word));
    if (so_far.contains(word)) common.insert(word);
  }
  if (!common.contains("lm")) {
    return InvalidArgument("a CPU baseline lists all that the guest may have, and this lacks lm");
  }
  features_ = std::move(common);
  return absl::OkStatus();
}

absl::Status Baseline::NarrowNumber(const std::string& word) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(word, absl::MaxSplits('=', 1));
  const auto& [name, value] = parts;
  if (uint32_t bits = 0; name == "physical_bits" && absl::SimpleAtoi(value, &bits) && bits >= 32) {
    physical_bits_ = std::min(physical_bits_, bits);
    return absl::OkStatus();
  }
  if (uint64_t mask = 0; name == "capabilities" && absl::SimpleHexAtoi(value, &mask)) {
    capabilities_ &= mask;
    return absl::OkStatus();
  }
  return InvalidArgument("a CPU baseline cannot have {}; vmm doctor prints a host's", Quote(word));
}

absl::StatusOr<Cpuid> Baseline::Restrict(Cpuid cpuid, GuestAddress memory_end) const {
  if (!features_) return cpuid;
  if (memory_end.value() > uint64_t{1} << physical_bits_) {
    return OutOfRange("the CPU baseline's {} address bits are too few for this much memory",
                      physical_bits_);
  }
  LimitPhysicalAddressBits(cpuid, physical_bits_);
  return OnlyTheseFeatures(std::move(cpuid), *features_);
}

absl::Status Baseline::Restrict(const Vcpu& vcpu) const {
  if (capabilities_ == UINT64_MAX) return absl::OkStatus();
  const uint64_t offered = GetMsr(vcpu, kArchCapabilitiesMsr).value_or(0);
  const uint64_t common = offered & (capabilities_ | kWarnings);
  if (common == offered || SetMsr(vcpu, kArchCapabilitiesMsr, common)) return absl::OkStatus();
  return FailedPrecondition("this host cannot hide the capabilities that the CPU baseline lacks");
}

}  // namespace kvmcore::x86_64
