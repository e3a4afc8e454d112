#include "control/cpu_config.h"

#include <charconv>

#include <absl/strings/strip.h>

#include "base/status.h"
#include "kvmcore/kvm/kvm.h"

namespace kvmcore::control {
namespace {

using Kind = CpuModifier::Kind;

// In decimal, or after "0x" or "0b".
std::optional<uint64_t> ParseInAnyBase(absl::string_view digits) {
  int base = 10;
  if (absl::ConsumePrefix(&digits, "0x")) {
    base = 16;
  } else if (absl::ConsumePrefix(&digits, "0b")) {
    base = 2;
  }
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
  return error == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
}

uint64_t ReadNumberInText(Fields& fields, const char* key, uint64_t most) {
  const std::optional<uint64_t> number = ParseInAnyBase(fields.Text(key).value_or(""));
  if (!number || *number > most) fields.Fail(key, R"(expected a number in text, such as "0x7")");
  return number.value_or(0);
}

// Such as "0b1x0", in which an x leaves its bit alone.
CpuModifier WithBitmap(Fields& fields, int width, CpuModifier modifier) {
  const std::string text = fields.Text("bitmap").value_or("");
  bool is_sound = !text.empty();
  for (const char digit : absl::StripPrefix(text, "0b")) {
    if (digit == '_') continue;
    is_sound &= (digit == '0' || digit == '1' || digit == 'x') && modifier.mask >> (width - 1) == 0;
    modifier.mask = modifier.mask << 1 | (digit != 'x' ? 1 : 0);
    modifier.value = modifier.value << 1 | (digit == '1' ? 1 : 0);
  }
  if (!is_sound)
    fields.Fail("bitmap", fmt::format("expected 0b and up to {} of 0, 1 and x", width));
  return modifier;
}

absl::Status ReadLeaf(Fields& leaf, std::vector<CpuModifier>& modifiers) {
  const uint64_t number = ReadNumberInText(leaf, "leaf", UINT32_MAX);
  const auto subleaf = static_cast<uint32_t>(ReadNumberInText(leaf, "subleaf", UINT32_MAX));
  leaf.Number("flags", 0, UINT32_MAX);  // The host's KVM knows which leaves have subleaves.
  for (Fields& one : leaf.Objects("modifiers")) {
    one.Require({"register"});
    const auto kind =
        static_cast<Kind>(one.Choice("register", {"eax", "ebx", "ecx", "edx"}).value_or(0));
    modifiers.push_back(WithBitmap(one, 32, {.kind = kind, .id = number, .subleaf = subleaf}));
    leaf.Check(one.Finish());
  }
  return leaf.Finish();
}

// One after "!" need not be there, and we insist on none that we can do without.
void CheckCapabilities(Fields& fields) {
  for (const std::string& text : fields.ListOfTexts("kvm_capabilities")) {
    const std::optional<uint64_t> number = ParseInAnyBase(absl::StripPrefix(text, "!"));
    if (!number || *number > INT32_MAX) {
      fields.Fail("kvm_capabilities", Quote(text) + " is not a number");
    } else if (!text.starts_with('!')) {
      const absl::StatusOr<Kvm> kvm = Kvm::Open();
      if (kvm.ok() && kvm->Capability(static_cast<int>(*number)) != 0) continue;
      fields.Fail("kvm_capabilities", "this host's KVM lacks " + text);
    }
  }
}

}  // namespace

void SetCpuConfig(Fields& fields, Settings& settings) {
  std::vector<CpuModifier> modifiers;
  for (Fields& leaf : fields.Objects("cpuid_modifiers")) fields.Check(ReadLeaf(leaf, modifiers));
  for (const auto& [key, kind] :
       {std::pair("msr_modifiers", Kind::kMsr), {"reg_modifiers", Kind::kArmRegister}}) {
    for (Fields& one : fields.Objects(key)) {
      modifiers.push_back(
          WithBitmap(one, 64, {.kind = kind, .id = ReadNumberInText(one, "addr", UINT64_MAX)}));
      fields.Check(one.Finish());
    }
  }
  for (Fields& one : fields.Objects("vcpu_features")) {
    one.Number("index", 0, UINT32_MAX);
    const bool turns_some_on =
        WithBitmap(one, 32, {.kind = Kind::kArmRegister, .id = 0}).value != 0;
    if (turns_some_on) one.Fail("bitmap", "kvmcore does not support turning a vCPU feature on");
    fields.Check(one.Finish());
  }
  CheckCapabilities(fields);
  settings.machine.cpu_modifiers = std::move(modifiers);
  settings.cpu_template.clear();
}

}  // namespace kvmcore::control
