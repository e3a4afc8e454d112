#include "arch/x86_64/cpuid.h"

#include "arch/x86_64/cpu_template.h"
#include "support/testing.h"

namespace kvmcore::x86_64 {
namespace {

using Registers = std::array<uint32_t, 4>;

kvm_cpuid_entry2 Leaf(uint32_t function, uint32_t index, Registers r) {
  return {function, index, 0, r[0], r[1], r[2], r[3], {}};
}

Registers Query(const Cpuid& cpuid, uint32_t function, uint32_t index = 0) {
  for (const kvm_cpuid_entry2& leaf : cpuid) {
    if (leaf.function == function && leaf.index == index)
      return {leaf.eax, leaf.ebx, leaf.ecx, leaf.edx};
  }
  throw std::out_of_range("no such leaf");
}

TEST(Cpuid, WithSmtEachPairOfVcpusIsACore) {
  const Cpuid host = {Leaf(0, 0, {}), Leaf(4, 0, {0x121}), Leaf(0xb, 0, {}),
                      Leaf(0x8000001e, 0, {})};
  const Cpuid guest = WithTopology(host, 5, 8, /*smt=*/true);
  EXPECT_EQ(Query(guest, 4)[0], 3 << 26 | 1 << 14 | 0x121);
  EXPECT_EQ(Query(guest, 0xb, 0), (Registers{1, 2, 0x100, 5}));
  EXPECT_EQ(Query(guest, 0xb, 1), (Registers{3, 8, 0x201, 5}));
  EXPECT_EQ(Query(guest, 0x8000001e), (Registers{5, 0x102, 0, 0}));
  EXPECT_EQ(Query(WithTopology(host, 0, 1, /*smt=*/true), 0xb, 0), (Registers{0, 1, 0x100, 0}));
}

TEST(Cpuid, AModifierTurnsOnNoFeatureThatTheHostLacks) {
  using enum CpuModifier::Kind;
  constexpr uint32_t kHidden = 1 << 0;
  constexpr uint32_t kPresent = 1 << 9;
  constexpr uint32_t kAbsent = 1 << 25;
  const Cpuid host = {Leaf(0, 0, {}), Leaf(1, 0, {0xfff, 0, kHidden | kPresent, 0})};
  const std::vector<CpuModifier> modifiers = {{kCpuidEax, 1, 0, 0x0f0, 0x050},
                                              {kCpuidEcx, 1, 0, kHidden | kAbsent, kAbsent},
                                              {kCpuidEax, 7, 0, 1, 0}};
  EXPECT_EQ(Query(Must(ModifyCpuid(host, host, modifiers)), 1), (Registers{0xf5f, 0, kPresent, 0}));
  EXPECT_THAT(ModifyCpuid(host, host, std::array{CpuModifier{kCpuidEax, 7, 0, 1, 1}}),
              FailsWith("0x7.0"));
}

TEST(Cpuid, DescribesIntelTopology) {
  const Cpuid host = {Leaf(0, 0, {0x1f, 0x756e6547}),
                      Leaf(1, 0, {0, 0x21400800}),
                      Leaf(4, 0, {0x7c004121}),
                      Leaf(4, 3, {0x7c0fc163}),
                      Leaf(0xb, 0, {}),
                      Leaf(0x1f, 0, {})};
  const Cpuid guest = WithTopology(host, 4, 6);
  EXPECT_EQ(Query(guest, 1), (Registers{0, 0x04080800, 0, 1 << 28}));
  EXPECT_EQ(Query(guest, 4, 0)[0], 0x1c000121);
  EXPECT_EQ(Query(guest, 4, 3)[0], 0x1c01c163);
  for (const uint32_t function : {0xb, 0x1f}) {
    EXPECT_EQ(Query(guest, function, 0), (Registers{0, 1, 0x100, 4}));
    EXPECT_EQ(Query(guest, function, 1), (Registers{3, 6, 0x201, 4}));
    EXPECT_EQ(Query(guest, function, 2), (Registers{0, 0, 0x002, 4}));
  }
  EXPECT_EQ(Query(WithTopology(host, 254, 255), 1)[1], 0xfeff0800);
  EXPECT_EQ(Query(WithTopology(host, 0, 1), 1), (Registers{0, 0x00010800, 0, 0}));
}

TEST(Cpuid, DescribesAmdTopology) {
  const Cpuid host = {Leaf(0, 0, {0xd, 0x68747541}), Leaf(1, 0, {}),
                      Leaf(0x80000008, 0, {0x3030, 0, 0x703f}),
                      Leaf(0x8000001e, 0, {9, 0x104, 0x301})};
  const Cpuid guest = WithTopology(host, 2, 3);
  EXPECT_EQ(Query(guest, 1)[1], 0x02030000);
  EXPECT_EQ(Query(guest, 0x80000008)[2], 0x2002);
  EXPECT_EQ(Query(guest, 0x8000001e), (Registers{2, 2, 0, 0}));
  EXPECT_EQ(PhysicalAddressBits(guest), 48);
}

}  // namespace
}  // namespace kvmcore::x86_64
