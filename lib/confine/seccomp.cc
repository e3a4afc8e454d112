#include "confine/seccomp.h"

#include <seccomp.h>

#include <algorithm>
#include <memory>

#include "base/status.h"

namespace kvmcore::confine {
namespace {

using CallRule = Permissions::CallRule;

// Whether every argument that passes `narrow` also passes `wide`.
bool Implies(const Argument& narrow, const Argument& wide) {
  const bool tests_no_other_bit = (wide.mask & ~narrow.mask) == 0;
  return narrow.index == wide.index && tests_no_other_bit &&
         (narrow.value & wide.mask) == wide.value;
}

// Whether every call that matches `narrow` also matches `wide`.
bool Covers(const CallRule& wide, const CallRule& narrow) {
  const auto is_implied = [&](const Argument& test) {
    return std::ranges::any_of(narrow.when,
                               [&](const Argument& own) { return Implies(own, test); });
  };
  return wide.call == narrow.call && std::ranges::all_of(wide.when, is_implied);
}

// libseccomp takes no two rules that disagree, and is slow over those that add nothing.
bool GivesWayTo(const CallRule& rule, const CallRule& other) {
  if (other.error != 0) return false;
  const bool is_refusal = rule.error != 0;
  if (is_refusal) return Covers(other, rule) || Covers(rule, other);
  return Covers(other, rule) && !Covers(rule, other);
}

std::vector<CallRule> RulesThatMatter(std::vector<CallRule> rules) {
  std::ranges::sort(rules, {}, &CallRule::call);
  std::vector<CallRule> kept;
  for (const CallRule& rule : rules) {
    const auto for_the_call = [&](const auto& all) {
      return std::ranges::equal_range(all, rule.call, {}, &CallRule::call);
    };
    const auto outranks_it = [&](const CallRule& other) { return GivesWayTo(rule, other); };
    const auto repeats_it = [&](const CallRule& other) {
      return other.error == rule.error && Covers(other, rule);
    };
    const bool exists_here = rule.call >= 0;
    if (exists_here && std::ranges::none_of(for_the_call(rules), outranks_it) &&
        std::ranges::none_of(for_the_call(kept), repeats_it)) {
      kept.push_back(rule);
    }
  }
  return kept;
}

// Returns libseccomp's result, which is zero or a negated error number.
int AddRule(scmp_filter_ctx filter, const CallRule& rule) {
  std::vector<scmp_arg_cmp> tests;
  tests.reserve(rule.when.size());
  for (const Argument& argument : rule.when) {
    tests.push_back({.arg = argument.index,
                     .op = SCMP_CMP_MASKED_EQ,
                     .datum_a = argument.mask,
                     .datum_b = argument.value});
  }
  const uint32_t action = rule.error == 0 ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(rule.error);
  return seccomp_rule_add_array(filter, action, rule.call, tests.size(), tests.data());
}

absl::Status Checked(int result) {
  if (result == 0) return absl::OkStatus();
  return WithCure(ErrnoStatus(-result, "cannot install the seccomp filter"),
                  "no-seccomp runs without it");
}

}  // namespace

absl::Status InstallFilter(const Permissions& permissions) {
  const std::unique_ptr<void, decltype(&seccomp_release)> owner(seccomp_init(SCMP_ACT_TRAP),
                                                                seccomp_release);
  scmp_filter_ctx filter = owner.get();
  for (const CallRule& rule : RulesThatMatter(permissions.calls())) {
    RETURN_IF_ERROR(Checked(AddRule(filter, rule)));
  }

  const auto set = [filter](scmp_filter_attr attribute, uint32_t value) {
    return Checked(seccomp_attr_set(filter, attribute, value));
  };
  RETURN_IF_ERROR(set(SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
  RETURN_IF_ERROR(set(SCMP_FLTATR_CTL_TSYNC, 1));     // Every thread gets the filter.
  RETURN_IF_ERROR(set(SCMP_FLTATR_API_SYSRAWRC, 1));  // We get the kernel's own error numbers.

  // The kernel caches the answer for calls with no condition, and this is the commonest other. On
  // arm64, a filter stops every call if libseccomp is told to put first one that has no rule.
  constexpr int kCommonest = SCMP_SYS(ioctl);
  if (std::ranges::count(permissions.calls(), kCommonest, &CallRule::call) != 0) {
    RETURN_IF_ERROR(Checked(seccomp_syscall_priority(filter, kCommonest, 255)));
  }
  return Checked(seccomp_load(filter));
}

}  // namespace kvmcore::confine
