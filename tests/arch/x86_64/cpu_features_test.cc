#include "arch/x86_64/cpu_features.h"

#include "support/testing.h"

namespace kvmcore::x86_64 {
namespace {

using Entry = kvm_cpuid_entry2;

// Each row is a leaf, its index, no flags, and EAX to EDX.

// A Xeon w7-2475X, from the InstLatx64 collection of CPUID dumps.
Cpuid SapphireRapids() {
  return {{0x0, 0, 0, 0x20, 0x756e6547, 0x6c65746e, 0x49656e69, {}},
          {0x1, 0, 0, 0x806f8, 0x800800, 0x7ffefbff, 0xbfebfbff, {}},
          {0x7, 0, 0, 2, 0xf3bfbffb, 0xbb417fee, 0xffdd4430, {}},
          {0x7, 1, 0, 0x1c30, 0, 0, 0, {}},
          {0x7, 2, 0, 0, 0, 0, 0x17, {}},
          {0xa, 0, 0, 0x8300805, 0, 0xf, 0x8604, {}},
          {0xd, 0, 0, 0x602e7, 0x2b00, 0x2b00, 0, {}},
          {0xd, 1, 0, 0x1f, 0x2a80, 0xdd00, 0, {}},
          {0xd, 2, 0, 0x100, 0x240, 0, 0, {}},
          {0xd, 5, 0, 0x40, 0x440, 0, 0, {}},
          {0xd, 6, 0, 0x200, 0x480, 0, 0, {}},
          {0xd, 7, 0, 0x400, 0x680, 0, 0, {}},
          {0xd, 9, 0, 0x8, 0xa80, 0, 0, {}},
          {0xd, 0xb, 0, 0x10, 0, 1, 0, {}},
          {0xd, 0xc, 0, 0x18, 0, 1, 0, {}},
          {0xd, 0x11, 0, 0x40, 0xac0, 2, 0, {}},
          {0xd, 0x12, 0, 0x2000, 0xb00, 6, 0, {}},
          {0x1d, 0, 0, 1, 0, 0, 0, {}},
          {0x1d, 1, 0, 0x4002000, 0x80040, 0x10, 0, {}},
          {0x1e, 0, 0, 0, 0x4010, 0, 0, {}},
          {0x80000008, 0, 0, 0x3934, 0x200, 0, 0, {}}};
}

// An EPYC 9004 as a guest of Linux 6.18 sees it, from Firecracker's CPU fingerprints.
Cpuid Zen4() {
  return {{0x0, 0, 0, 0x10, 0x68747541, 0x444d4163, 0x69746e65, {}},
          {0x1, 0, 0, 0xa10f11, 0x10800, 0xf7fa3203, 0x78bfbff, {}},
          {0x7, 0, 0, 1, 0xf1bf07ab, 0x415fce, 0x9c000010, {}},
          {0x7, 1, 0, 0x20, 0, 0, 0, {}},
          {0xd, 0, 0, 0x2e7, 0x240, 0x988, 0, {}},
          {0xd, 1, 0, 0xf, 0x240, 0x1800, 0, {}},
          {0xd, 2, 0, 0x100, 0x240, 0, 0, {}},
          {0xd, 5, 0, 0x40, 0x340, 0, 0, {}},
          {0xd, 6, 0, 0x200, 0x380, 0, 0, {}},
          {0xd, 7, 0, 0x400, 0x580, 0, 0, {}},
          {0xd, 9, 0, 0x8, 0x980, 0, 0, {}},
          {0xd, 0xb, 0, 0x10, 0, 1, 0, {}},
          {0xd, 0xc, 0, 0x18, 0, 1, 0, {}},
          {0x80000001, 0, 0, 0xa10f11, 0x40000000, 0xc003f3, 0x2fd3fbff, {}},
          {0x80000008, 0, 0, 0x343934, 0x530ad205, 0x7000, 0, {}},
          {0x80000021, 0, 0, 0x18000367, 0, 6, 0, {}},
          {0x80000022, 0, 0, 1, 6, 0, 0, {}}};
}

struct Feature {
  const char* name;
  uint32_t function;
  uint32_t index;
  __u32 Entry::* word;
  int bit;

  bool IsIn(const Entry& entry) const {
    return entry.function == function && entry.index == index && (entry.*word >> bit & 1) != 0;
  }
  bool IsIn(const Cpuid& cpuid) const {
    return std::ranges::any_of(cpuid, [this](const Entry& entry) { return IsIn(entry); });
  }
  Cpuid TakenFrom(Cpuid cpuid) const {
    for (Entry& entry : cpuid) {
      if (IsIn(entry)) entry.*word &= ~(1U << bit);
    }
    return cpuid;
  }
};

constexpr Feature kAvx512 = {"avx512f", 0x7, 0, &Entry::ebx, 16};
constexpr Feature kBf16 = {"avx512_bf16", 0x7, 1, &Entry::eax, 5};
constexpr Feature kBhiControl = {"bhi_ctrl", 0x7, 2, &Entry::edx, 4};
constexpr Feature kAutoIbrs = {"autoibrs", 0x80000021, 0, &Entry::eax, 8};
constexpr Feature kShadowStack = {"shstk", 0x7, 0, &Entry::ecx, 7};
constexpr Feature kShadowStackState = {"cet_user_state", 0xd, 1, &Entry::ecx, 11};

void ExpectHidden(const Cpuid& host, std::initializer_list<Feature> features) {
  const Cpuid guest = OnlyWhatIsSaved(host);
  for (const Feature& feature : features) {
    EXPECT_TRUE(feature.IsIn(host)) << feature.name;
    EXPECT_FALSE(feature.IsIn(guest)) << feature.name;
  }
  EXPECT_TRUE(kAvx512.IsIn(guest) && kBf16.IsIn(guest));
}

uint32_t XsaveSize(const Cpuid& cpuid) {
  return std::ranges::find(cpuid, 0xd, &Entry::function)->ecx;
}

TEST(CpuFeatures, SapphireRapidsShowsOnlyWhatIsSaved) {
  ExpectHidden(SapphireRapids(), {{"pdcm", 0x1, 0, &Entry::ecx, 15},
                                  {"waitpkg", 0x7, 0, &Entry::ecx, 5},
                                  kShadowStack,
                                  kShadowStackState,
                                  {"ibt", 0x7, 0, &Entry::edx, 20},
                                  {"amx_bf16", 0x7, 0, &Entry::edx, 22},
                                  {"amx_tile", 0x7, 0, &Entry::edx, 24},
                                  {"amx_int8", 0x7, 0, &Entry::edx, 25},
                                  {"PMU version", 0xa, 0, &Entry::eax, 0},
                                  {"tile state", 0xd, 0, &Entry::eax, 18},
                                  {"tile size", 0xd, 0x12, &Entry::eax, 13},
                                  {"tile palettes", 0x1d, 0, &Entry::eax, 0},
                                  {"tile multiplier", 0x1e, 0, &Entry::ebx, 4}});
  EXPECT_EQ(XsaveSize(OnlyWhatIsSaved(SapphireRapids())), 0xa88);
}

TEST(CpuFeatures, Zen4ShowsOnlyWhatIsSaved) {
  ExpectHidden(Zen4(), {kShadowStack,
                        kShadowStackState,
                        {"perfctr_core", 0x80000001, 0, &Entry::ecx, 23},
                        {"perfmon_v2", 0x80000022, 0, &Entry::eax, 0}});
  EXPECT_EQ(XsaveSize(OnlyWhatIsSaved(Zen4())), 0x988);
}

void ExpectItsLackRefused(const Cpuid& host, const Feature& feature) {
  const Cpuid guest = OnlyWhatIsSaved(host);
  EXPECT_OK(CheckFeatures(guest, host));
  EXPECT_OK(CheckFeatures(feature.TakenFrom(guest), host));
  EXPECT_THAT(CheckFeatures(guest, feature.TakenFrom(host)), FailsWith(feature.name));
}

TEST(CpuFeatures, AHostThatLacksOneIsRefusedByName) {
  for (const Feature& feature : {kAvx512, kBf16, kBhiControl}) {
    ExpectItsLackRefused(SapphireRapids(), feature);
  }
  ExpectItsLackRefused(Zen4(), kAutoIbrs);
  EXPECT_THAT(CheckFeatures(Zen4(), SapphireRapids()), FailsWith("vendor"));
}

TEST(CpuFeatures, AHostWithFewerAddressBitsIsRefused) {
  Cpuid narrow = SapphireRapids();
  narrow.back().eax = 0x302e;
  EXPECT_OK(CheckFeatures(narrow, SapphireRapids()));
  EXPECT_THAT(CheckFeatures(SapphireRapids(), narrow), FailsWith("46 physical address bits"));
}

TEST(CpuFeatures, AnotherTscRateNeedsScaling) {
  EXPECT_OK(CheckTscRate(2'600'000, 2'599'998, /*can_scale=*/false));
  for (const int64_t khz : {2'000'000, 3'000'000}) {
    EXPECT_OK(CheckTscRate(khz, 2'600'000, /*can_scale=*/true));
    EXPECT_THAT(CheckTscRate(khz, 2'600'000, /*can_scale=*/false), FailsWith("2600000 kHz"));
  }
}

}  // namespace
}  // namespace kvmcore::x86_64
