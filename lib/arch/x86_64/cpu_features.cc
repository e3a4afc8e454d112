// Bits are as in Intel's SDM, volume 2A, "CPUID", and AMD's APM, volume 3, appendix E.
#include "arch/x86_64/cpu_features.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string>

#include <absl/strings/str_split.h>

#include "base/status.h"

namespace kvmcore::x86_64 {
namespace {

using Leaf = kvm_cpuid_entry2;

struct CpuidRegister {
  __u32 Leaf::* member;
  const char* name;
};
constexpr CpuidRegister kEax = {&Leaf::eax, "EAX"};
constexpr CpuidRegister kEbx = {&Leaf::ebx, "EBX"};
constexpr CpuidRegister kEcx = {&Leaf::ecx, "ECX"};
constexpr CpuidRegister kEdx = {&Leaf::edx, "EDX"};

// One register of one leaf, in which each bit is a feature.
struct FeatureWord {
  uint32_t function;
  uint32_t index;
  CpuidRegister in;
  // The features that a guest may have, each as its bit and its name. A feature belongs here only
  // if it has no state, or none beyond XSAVE's first 4 KiB and the MSRs that KVM lists.
  const char* allowed;
};

// Left out, among others: AMX, whose tiles lie past those 4 KiB; CET, whose shadow stack pointer is
// no MSR; the PMU with PDCM and the debug store; WAITPKG; SGX; and processor trace. So are VMX and
// SVM: KVM uses a nested guest's pages without touching our mapping, so evicting one loses writes.
constexpr auto kFeatureWords = std::to_array<FeatureWord>({
    {0x1, 0, kEcx,
     "0:pni 1:pclmulqdq 9:ssse3 12:fma 13:cx16 17:pcid 19:sse4_1 20:sse4_2 21:x2apic 22:movbe "
     "23:popcnt 24:tsc_deadline_timer 25:aes 26:xsave 28:avx 29:f16c 30:rdrand 31:hypervisor"},
    {0x1, 0, kEdx,
     "0:fpu 1:vme 2:de 3:pse 4:tsc 5:msr 6:pae 7:mce 8:cx8 9:apic 11:sep 12:mtrr 13:pge 14:mca "
     "15:cmov 16:pat 17:pse36 19:clflush 23:mmx 24:fxsr 25:sse 26:sse2 27:ss"},
    {0x6, 0, kEax, "2:arat"},
    {0x7, 0, kEbx,
     "0:fsgsbase 1:tsc_adjust 3:bmi1 4:hle 5:avx2 6:fdp_excptn_only 7:smep 8:bmi2 9:erms "
     "10:invpcid 11:rtm 13:zero_fcs_fds 14:mpx 16:avx512f 17:avx512dq 18:rdseed 19:adx 20:smap "
     "21:avx512ifma 23:clflushopt 24:clwb 26:avx512pf 27:avx512er 28:avx512cd 29:sha_ni "
     "30:avx512bw 31:avx512vl"},
    {0x7, 0, kEcx,
     "1:avx512vbmi 2:umip 3:pku 6:avx512_vbmi2 8:gfni 9:vaes 10:vpclmulqdq 11:avx512_vnni "
     "12:avx512_bitalg 14:avx512_vpopcntdq 16:la57 22:rdpid 24:bus_lock_detect 25:cldemote "
     "27:movdiri 28:movdir64b"},
    {0x7, 0, kEdx,
     "2:avx512_4vnniw 3:avx512_4fmaps 4:fsrm 8:avx512_vp2intersect 10:md_clear 14:serialize "
     "16:tsxldtrk 23:avx512_fp16 26:spec_ctrl 27:intel_stibp 28:flush_l1d 29:arch_capabilities "
     "31:spec_ctrl_ssbd"},
    {0x7, 1, kEax,
     "0:sha512 1:sm3 2:sm4 4:avx_vnni 5:avx512_bf16 7:cmpccxadd 10:fzrm 11:fsrs 12:fsrc "
     "19:wrmsrns 23:avx_ifma 26:lam"},
    {0x7, 1, kEbx, ""},
    {0x7, 1, kEcx, ""},
    {0x7, 1, kEdx, "4:avx_vnni_int8 5:avx_ne_convert 10:avx_vnni_int16 14:prefetchiti"},
    {0x7, 2, kEdx, "0:intel_psfd 1:ipred_ctrl 2:rrsba_ctrl 3:ddpd_u 4:bhi_ctrl 5:mcdt_no"},
    {0xd, 0, kEax,
     "0:x87_state 1:sse_state 2:avx_state 3:mpx_bounds 4:mpx_status 5:avx512_opmask "
     "6:avx512_zmm_hi256 7:avx512_hi16_zmm 9:pkru_state"},
    {0xd, 0, kEdx, ""},
    {0xd, 1, kEax, "0:xsaveopt 1:xsavec 2:xgetbv1 3:xsaves"},
    {0xd, 1, kEcx, ""},
    {0xd, 1, kEdx, ""},
    {0x40000001, 0, kEax,
     "0:kvmclock 1:nop_io_delay 3:kvmclock2 4:async_pf 5:steal_time 6:pv_eoi 7:pv_unhalt "
     "9:pv_tlb_flush 10:async_pf_vmexit 11:pv_send_ipi 12:poll_control 13:pv_sched_yield "
     "14:async_pf_int 24:kvmclock_stable"},
    {0x80000001, 0, kEcx,
     "0:lahf_lm 1:cmp_legacy 4:cr8_legacy 5:abm 6:sse4a 7:misalignsse 8:3dnowprefetch 9:osvw "
     "11:xop 16:fma4 21:tbm 22:topoext"},
    {0x80000001, 0, kEdx,
     "0:fpu 1:vme 2:de 3:pse 4:tsc 5:msr 6:pae 7:mce 8:cx8 9:apic 11:syscall 12:mtrr 13:pge "
     "14:mca 15:cmov 16:pat 17:pse36 20:nx 22:mmxext 23:mmx 24:fxsr 25:fxsr_opt 26:pdpe1gb "
     "27:rdtscp 29:lm 30:3dnowext 31:3dnow"},
    {0x80000007, 0, kEdx, "8:invariant_tsc"},
    {0x80000008, 0, kEbx,
     "0:clzero 2:xsaveerptr 9:wbnoinvd 12:ibpb 14:ibrs 15:stibp 17:stibp_always_on "
     "19:ibrs_same_mode 24:amd_ssbd 25:virt_ssbd 26:amd_ssb_no 28:amd_psfd 29:btc_no 30:ibpb_ret"},
    {0x80000021, 0, kEax,
     "0:no_nested_data_bp 1:wrmsr_xx_base_ns 2:lfence_rdtsc 5:verw_clear 6:null_sel_clr_base "
     "7:upper_address_ignore 8:autoibrs 9:no_smm_ctl_msr 10:fsrs 11:fsrc 20:prefetchi 24:eraps "
     "27:sbpb 28:ibpb_brtype 29:srso_no 30:srso_user_kernel_no"},
    {0x80000021, 0, kEcx, "1:tsa_sq_no 2:tsa_l1_no"},
});

// The leaves that have no feature bits, and describe the model, its caches and its topology.
constexpr auto kDescriptiveLeaves = std::to_array<uint32_t>(
    {0x0, 0x2, 0x4, 0xb, 0x1f, 0x40000000, 0x80000000, 0x80000002, 0x80000003, 0x80000004,
     0x80000005, 0x80000006, 0x80000019, 0x8000001a, 0x8000001d, 0x8000001e});

constexpr uint32_t kXsaveLeaf = 0xd;
constexpr uint32_t kFirstXsaveComponent = 2;  // From this index on, each describes one component.

// The names of the allowed features by bit, with the others empty.
std::array<absl::string_view, 32> AllowedIn(const FeatureWord& word) {
  std::array<absl::string_view, 32> names;
  for (const absl::string_view feature : absl::StrSplit(word.allowed, ' ', absl::SkipEmpty())) {
    const size_t colon = feature.find(':');
    names.at(std::stoi(std::string(feature.substr(0, colon)))) = feature.substr(colon + 1);
  }
  return names;
}

uint32_t AllowedMask(const FeatureWord& word) {
  const std::array<absl::string_view, 32> names = AllowedIn(word);
  uint32_t mask = 0;
  for (size_t bit = 0; bit < names.size(); ++bit) {
    if (!names[bit].empty()) mask |= 1U << bit;
  }
  return mask;
}

void AddNames(const FeatureWord& word, uint32_t bits, FeatureNames& names) {
  const std::array<absl::string_view, 32> by_bit = AllowedIn(word);
  for (size_t bit = 0; bit < by_bit.size(); ++bit) {
    if ((bits >> bit & 1) != 0 && !by_bit[bit].empty()) names.emplace(by_bit[bit]);
  }
}

bool IsIn(const Leaf& leaf, const FeatureWord& word) {
  return leaf.function == word.function && leaf.index == word.index;
}

uint32_t ValueIn(const Cpuid& cpuid, const FeatureWord& word) {
  const auto leaf = std::ranges::find_if(cpuid, [&](const Leaf& one) { return IsIn(one, word); });
  return leaf == cpuid.end() ? 0 : (*leaf).*word.in.member;
}

bool IsXsaveComponent(const Leaf& leaf) {
  return leaf.function == kXsaveLeaf && leaf.index >= kFirstXsaveComponent;
}

// The room that XSAVE needs follows from the components that are left.
void ResizeXsaveArea(Cpuid& cpuid) {
  uint32_t size = 512 + 64;  // The legacy region and the header.
  for (const Leaf& leaf : cpuid) {
    if (IsXsaveComponent(leaf)) size = std::max(size, leaf.ebx + leaf.eax);  // Offset and size.
  }
  for (Leaf& leaf : cpuid) {
    if (leaf.function == kXsaveLeaf && leaf.index == 0) leaf.ebx = leaf.ecx = size;
  }
}

}  // namespace

Cpuid OnlyWhatIsSaved(Cpuid supported) {
  for (Leaf& leaf : supported) {
    for (const FeatureWord& word : kFeatureWords) {
      if (IsIn(leaf, word)) leaf.*word.in.member &= AllowedMask(word);
    }
  }

  const uint32_t components = ValueIn(supported, {kXsaveLeaf, 0, kEax, ""});
  const auto is_known = [&](const Leaf& leaf) {
    if (IsXsaveComponent(leaf)) return leaf.index < 32 && (components >> leaf.index & 1) != 0;
    return std::ranges::count(kDescriptiveLeaves, leaf.function) != 0 ||
           std::ranges::any_of(kFeatureWords, [&](const auto& word) { return IsIn(leaf, word); });
  };
  std::erase_if(supported, std::not_fn(is_known));  // KVM answers for a missing leaf with zeros.
  ResizeXsaveArea(supported);
  return supported;
}

FeatureNames AllFeatureNames() {
  FeatureNames all;
  for (const FeatureWord& word : kFeatureWords) AddNames(word, UINT32_MAX, all);
  return all;
}

FeatureNames FeatureNamesIn(const Cpuid& cpuid) {
  FeatureNames present;
  for (const FeatureWord& word : kFeatureWords) AddNames(word, ValueIn(cpuid, word), present);
  return present;
}

Cpuid OnlyTheseFeatures(Cpuid cpuid, const FeatureNames& names) {
  for (const FeatureWord& word : kFeatureWords) {
    const auto leaf = std::ranges::find_if(cpuid, [&](const Leaf& one) { return IsIn(one, word); });
    if (leaf == cpuid.end()) continue;
    const std::array<absl::string_view, 32> by_bit = AllowedIn(word);
    for (size_t bit = 0; bit < by_bit.size(); ++bit) {
      if (!names.contains(std::string(by_bit[bit]))) (*leaf).*word.in.member &= ~(1U << bit);
    }
  }
  return OnlyWhatIsSaved(std::move(cpuid));  // XSAVE's area may have shrunk.
}

absl::Status CheckFeatures(const Cpuid& guest, const Cpuid& host) {
  constexpr FeatureWord kVendor = {0, 0, kEbx, ""};
  if (ValueIn(guest, kVendor) != ValueIn(host, kVendor)) {
    return FailedPrecondition("the snapshot was taken on another vendor's CPU");
  }
  for (const FeatureWord& word : kFeatureWords) {
    const uint32_t missing = ValueIn(guest, word) & ~ValueIn(host, word);
    if (missing == 0) continue;
    const int bit = std::countr_zero(missing);
    const std::string name(AllowedIn(word)[bit]);
    return FailedPrecondition(
        "this host lacks {} (CPUID {:#x}.{} {} bit {}), which the saved guest has",
        name.empty() ? "a CPU feature" : name, word.function, word.index, word.in.name, bit);
  }
  if (PhysicalAddressBits(guest) > PhysicalAddressBits(host)) {
    return FailedPrecondition("this host has {} physical address bits, and the saved guest has {}",
                              PhysicalAddressBits(host), PhysicalAddressBits(guest));
  }
  return absl::OkStatus();
}

// Without scaling, KVM accepts a faster rate all the same and lets the guest's TSC jump ahead at
// each entry. Rates within its default tolerance count as equal, as two boots of one host need.
absl::Status CheckTscRate(int64_t guest_khz, int64_t host_khz, bool can_scale) {
  constexpr int64_t kTolerancePpm = 250;
  const bool equal = std::abs(guest_khz - host_khz) * 1'000'000 <= host_khz * kTolerancePpm;
  if (equal || can_scale) return absl::OkStatus();
  return FailedPrecondition(
      "the saved guest's TSC runs at {} kHz and this host's at {} kHz, which it cannot scale",
      guest_khz, host_khz);
}

}  // namespace kvmcore::x86_64
