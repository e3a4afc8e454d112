#include "arch/x86_64/cpu_template.h"

#include "arch/arch.h"
#include "arch/x86_64/cpu_features.h"
#include "arch/x86_64/vcpu_state.h"
#include "base/status.h"

namespace kvmcore::x86_64 {
namespace {

using Modifiers = std::vector<CpuModifier>;
using enum CpuModifier::Kind;

constexpr uint32_t kExtendedFeatures = 0x8000'0001;
constexpr uint32_t kExtendedSizes = 0x8000'0008;

// The masks and values in this file are those of Firecracker 1.16's templates. Each row is a
// register, its leaf and subleaf, a mask and a value.
Modifiers AsIvyBridge() {
  return {{kCpuidEax, 1, 0, 0x0fff'3fff, 0x3'06e4},
          {kCpuidEcx, 1, 0, 0x0040'dd3c, 0},
          {kCpuidEdx, 1, 0, 0xa864'1080, 0x1080},
          {kCpuidEbx, 7, 0, 0xffaf'dd3c, 0},
          {kCpuidEcx, 7, 0, 0x4041'481e, 0},
          {kCpuidEdx, 7, 0, 0xc, 0},
          {kCpuidEax, 0xd, 0, 0x2f8, 0},
          {kCpuidEax, 0xd, 1, 0xe, 0},
          {kCpuidEcx, kExtendedFeatures, 0, 0x120, 0},
          {kCpuidEdx, kExtendedFeatures, 0, 0x0400'0000, 0}};
}

Modifiers AsHaswellWith(const Modifiers& more) {
  Modifiers all = {{kCpuidEax, 1, 0, 0x0fff'3fff, 0x3'06f2},
                   {kCpuidEcx, 1, 0, 0x0004'cdfc, 0},
                   {kCpuidEdx, 1, 0, 0xe864'1080, 0x1080},
                   {kCpuidEbx, 7, 0, 0xffef'da14, 0x200},
                   {kCpuidEcx, 7, 0, 0x4041'5f5e, 0},
                   {kCpuidEdx, 7, 0, 0x11c, 0},
                   {kCpuidEax, 0xd, 0, 0x2f8, 0},
                   {kCpuidEax, 0xd, 1, 0xe, 0},
                   {kCpuidEcx, kExtendedFeatures, 0, 0x2000'0100, 0},
                   {kCpuidEdx, kExtendedFeatures, 0, 0x0400'0000, 0},
                   {kCpuidEbx, kExtendedSizes, 0, 0x200, 0}};
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

std::optional<Modifiers> TemplateForIntel(std::string_view name) {
  if (name == "C3") return AsIvyBridge();
  if (name == "T2") return AsHaswellWith({});
  if (name == "T2S")
    return AsHaswellWith({{kMsr, kArchCapabilitiesMsr, 0, UINT64_MAX, 0x0c08'0c4c}});
  if (name != "T2CL") return std::nullopt;
  return AsHaswellWith({{kCpuidEcx, kExtendedFeatures, 0, 0xc0, 0},
                        {kCpuidEdx, kExtendedFeatures, 0, 0x03c0'0000, 0},
                        {kMsr, kArchCapabilitiesMsr, 0, 0xffff'ffff'e2f5'1e00, 0}});
}

std::optional<Modifiers> TemplateForAmd(std::string_view name) {
  if (name != "T2A") return std::nullopt;
  return AsHaswellWith({{kCpuidEcx, kExtendedFeatures, 0, 0xc4, 0},
                        {kCpuidEdx, kExtendedFeatures, 0, 0x0240'0000, 0},
                        {kCpuidEbx, kExtendedSizes, 0, 0x1c'0005, 0x1c'0004}});
}

}  // namespace

absl::StatusOr<Cpuid> ModifyCpuid(Cpuid cpuid, const Cpuid& supported,
                                  std::span<const CpuModifier> modifiers) {
  if (modifiers.empty()) return cpuid;
  for (const CpuModifier& modifier : modifiers) {
    if (modifier.kind == kArmRegister) return InvalidArgument("only arm64 has register modifiers");
    if (modifier.kind == kMsr) continue;
    const auto is_meant = [&](const kvm_cpuid_entry2& leaf) {
      return leaf.function == modifier.id && leaf.index == modifier.subleaf;
    };
    const auto leaf = std::ranges::find_if(cpuid, is_meant);
    if (leaf == cpuid.end()) {
      if (modifier.AppliedTo(0) == 0) continue;  // The guest reads zeros there anyway.
      return InvalidArgument("the guest has no CPUID leaf {:#x}.{} to modify", modifier.id,
                             modifier.subleaf);
    }
    const std::array registers = {&leaf->eax, &leaf->ebx, &leaf->ecx, &leaf->edx};
    uint32_t& word = *registers.at(static_cast<size_t>(modifier.kind));
    word = modifier.AppliedTo(word);
  }
  Cpuid offered = OnlyTheseFeatures(OnlyWhatIsSaved(std::move(cpuid)), FeatureNamesIn(supported));
  const absl::Status restorable = CheckFeatures(offered, supported);
  if (!restorable.ok())
    return WithContext("no snapshot of this modified CPU could be restored", restorable);
  return offered;
}

absl::Status ModifyMsrs(const Vcpu& vcpu, std::span<const CpuModifier> modifiers) {
  for (const CpuModifier& modifier : modifiers) {
    if (modifier.kind != kMsr) continue;
    const std::optional<uint64_t> bits =
        modifier.id <= UINT32_MAX ? GetMsr(vcpu, modifier.id) : std::nullopt;
    if (bits && SetMsr(vcpu, modifier.id, modifier.AppliedTo(*bits))) continue;
    return FailedPrecondition("this host cannot modify MSR {:#x} as it was asked to", modifier.id);
  }
  return absl::OkStatus();
}

}  // namespace kvmcore::x86_64

namespace kvmcore::arch {

absl::StatusOr<std::vector<CpuModifier>> StaticCpuTemplate(std::string_view name) {
  const bool is_intel = __builtin_cpu_is("intel") != 0;
  const auto found = is_intel ? x86_64::TemplateForIntel(name) : x86_64::TemplateForAmd(name);
  if (found) return *found;
  return FailedPrecondition("{} is no template for this host, which has {}", name,
                            is_intel ? "C3, T2, T2S and T2CL" : "T2A");
}

}  // namespace kvmcore::arch
