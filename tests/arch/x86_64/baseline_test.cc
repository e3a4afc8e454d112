#include "arch/x86_64/baseline.h"

#include "support/testing.h"

namespace kvmcore::x86_64 {
namespace {

constexpr uint32_t kSsse3 = 1 << 9;
constexpr uint32_t kAes = 1 << 25;
constexpr uint32_t kAvx = 1 << 28;

Cpuid HostWith(uint32_t features, uint32_t address_bits) {
  constexpr uint32_t kLongMode = 1 << 29;
  Cpuid cpuid(3);
  cpuid[0].function = 1;
  cpuid[0].ecx = features;
  cpuid[1].function = 0x80000001;
  cpuid[1].edx = kLongMode;
  cpuid[2].function = 0x80000008;
  cpuid[2].eax = address_bits;
  return cpuid;
}

absl::StatusOr<Baseline> CommonTo(const std::vector<std::string>& texts) {
  return Baseline::CommonTo(texts);
}

TEST(CpuBaseline, AGuestUnderTwoHostsBaselinesRunsOnBoth) {
  const Cpuid older = HostWith(kSsse3 | kAes, 39);
  const Cpuid newer = HostWith(kSsse3 | kAvx, 46);
  ASSERT_THAT(CheckFeatures(newer, older), FailsWith("avx"));

  const Baseline common =
      Must(CommonTo({Baseline::Of(older, 0x9).ToText(), Baseline::Of(newer, 0x3).ToText()}));
  EXPECT_EQ(common.ToText(), "lm,ssse3,physical_bits=39,capabilities=0x1");
  const Cpuid guest = Must(common.Restrict(newer, GuestAddress(4_GiB)));
  EXPECT_EQ(guest[0].ecx, kSsse3);
  EXPECT_OK(CheckFeatures(guest, older));
  EXPECT_OK(CheckFeatures(guest, newer));
  EXPECT_THAT(common.Restrict(newer, GuestAddress(1_TiB)), FailsWith("39"));
}

TEST(CpuBaseline, IsReadAsPeoplePasteItAndAMistakeIsNamed) {
  EXPECT_EQ(Must(CommonTo({" LM, aes\r\nphysical_bits=40,capabilities=6B,"})).ToText(),
            "aes,lm,physical_bits=40,capabilities=0x6b");
  EXPECT_THAT(CommonTo({"lm,avx3"}), FailsWith("'avx3'"));
  EXPECT_THAT(CommonTo({"lm,physical_bits=many"}), FailsWith("physical_bits=many"));
  EXPECT_THAT(CommonTo({"avx"}), FailsWith("lists all"));
  EXPECT_THAT(CommonTo({""}), FailsWith("lists all"));
}

}  // namespace
}  // namespace kvmcore::x86_64
