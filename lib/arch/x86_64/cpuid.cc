// Leaves are as in Intel's SDM, volume 2A, "CPUID", and AMD's APM, volume 3, appendix E.
#include "arch/x86_64/cpuid.h"

#include <asm/kvm_para.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/ioctl.h"

namespace kvmcore::x86_64 {
namespace {

constexpr uint32_t kFeatures = 0x1;
constexpr uint32_t kIntelCaches = 0x4;
constexpr uint32_t kTopology = 0xb;
constexpr uint32_t kTopologyV2 = 0x1f;
constexpr uint32_t kSizes = 0x80000008;
constexpr uint32_t kAmdCaches = 0x8000001d;
constexpr uint32_t kAmdTopology = 0x8000001e;

constexpr uint32_t kEcxTscDeadline = 1U << 24;
constexpr uint32_t kEcxHypervisor = 1U << 31;

// A kvm_cpuid2 with room for its entries.
struct CpuidBuffer {
  static constexpr uint32_t kCapacity = kMaxCpuidLeaves;

  kvm_cpuid2* header() { return reinterpret_cast<kvm_cpuid2*>(this); }

  uint32_t count = kCapacity;
  uint32_t padding = 0;
  std::array<kvm_cpuid_entry2, kCapacity> entries{};
};

// Sets bits `high` to `low` of `word` to `value`, or to the most that they hold.
void SetField(uint32_t& word, int high, int low, uint32_t value) {
  const uint32_t most = (2U << (high - low)) - 1;
  word = (word & ~(most << low)) | std::min(value, most) << low;
}

bool IsAmd(const Cpuid& cpuid) {
  constexpr uint32_t kAuth = 0x68747541;  // "AuthenticAMD"
  constexpr uint32_t kHygo = 0x6f677948;  // "HygonGenuine"
  const auto vendor = std::ranges::find(cpuid, 0U, &kvm_cpuid_entry2::function);
  return vendor != cpuid.end() && (vendor->ebx == kAuth || vendor->ebx == kHygo);
}

// Levels 1 and 2 are each core's own; the socket shares the rest.
void DescribeCache(kvm_cpuid_entry2& leaf, uint32_t socket_ids, uint32_t threads) {
  const uint32_t level = leaf.eax >> 5 & 0b111;
  if (level == 0) return;
  SetField(leaf.eax, 25, 14, level <= 2 ? threads - 1 : socket_ids - 1);
  if (leaf.function == kIntelCaches) SetField(leaf.eax, 31, 26, socket_ids / threads - 1);
}

// KVM leaves the levels of these leaves to us: threads, cores, and the end of the list.
void DescribeLevels(Cpuid& cpuid, uint32_t function, uint32_t id, uint32_t count,
                    uint32_t threads) {
  if (std::erase_if(cpuid, [&](const auto& leaf) { return leaf.function == function; }) == 0)
    return;
  const auto add = [&](uint32_t index, uint32_t id_bits, uint32_t cpus, uint32_t type) {
    cpuid.push_back({function,
                     index,
                     KVM_CPUID_FLAG_SIGNIFCANT_INDEX,
                     id_bits,
                     cpus,
                     type << 8 | index,
                     id,
                     {}});
  };
  add(0, std::bit_width(threads - 1), threads, 1);
  add(1, std::bit_width(count - 1), count, 2);
  add(2, 0, 0, 0);
}

}  // namespace

absl::StatusOr<Cpuid> SupportedCpuid(const Kvm& kvm) {
  CpuidBuffer buffer;
  RETURN_IF_ERROR(IOCTL(kvm.fd(), KVM_GET_SUPPORTED_CPUID, buffer.header()).status());
  Cpuid cpuid(buffer.entries.begin(), buffer.entries.begin() + buffer.count);
  for (kvm_cpuid_entry2& leaf : cpuid) {
    if (leaf.function != kFeatures) continue;
    leaf.ecx |= kEcxHypervisor;  // Without it, Linux does not look for kvm-clock.
    if (kvm.Capability(KVM_CAP_TSC_DEADLINE_TIMER) != 0) leaf.ecx |= kEcxTscDeadline;
  }
  return cpuid;
}

void HideAsyncPageFaults(Cpuid& cpuid) {
  for (kvm_cpuid_entry2& leaf : cpuid) {
    if (leaf.function != KVM_CPUID_FEATURES) continue;
    leaf.eax &= ~(1U << KVM_FEATURE_ASYNC_PF | 1U << KVM_FEATURE_ASYNC_PF_VMEXIT |
                  1U << KVM_FEATURE_ASYNC_PF_INT);
  }
}

Cpuid WithTopology(Cpuid cpuid, uint32_t id, uint32_t count, bool smt) {
  const bool amd = IsAmd(cpuid);
  const uint32_t threads = smt && count > 1 ? 2 : 1;
  const uint32_t socket_ids = std::bit_ceil(count);
  for (kvm_cpuid_entry2& leaf : cpuid) {
    if (leaf.function == kFeatures) {
      SetField(leaf.ebx, 31, 24, id);
      SetField(leaf.ebx, 23, 16, amd ? count : socket_ids);
      SetField(leaf.edx, 28, 28, count > 1 ? 1 : 0);  // HTT: the field above is valid.
    } else if (leaf.function == kIntelCaches || leaf.function == kAmdCaches) {
      DescribeCache(leaf, socket_ids, threads);
    } else if (leaf.function == kSizes && amd) {
      SetField(leaf.ecx, 7, 0, count - 1);
      SetField(leaf.ecx, 15, 12, std::bit_width(count - 1));
    } else if (leaf.function == kAmdTopology) {
      leaf.eax = id;
      leaf.ebx = (threads - 1) << 8 | id / threads;  // The core's threads, and its id.
      leaf.ecx = 0;                                  // Node 0 of 1.
    }
  }
  DescribeLevels(cpuid, kTopology, id, count, threads);
  DescribeLevels(cpuid, kTopologyV2, id, count, threads);
  return cpuid;
}

absl::Status SetCpuid(Vcpu& vcpu, const Cpuid& cpuid) {
  if (cpuid.size() > CpuidBuffer::kCapacity) return OutOfRange("too many CPUID leaves for KVM");
  CpuidBuffer buffer;
  buffer.count = cpuid.size();
  std::ranges::copy(cpuid, buffer.entries.begin());
  return IOCTL(vcpu.fd(), KVM_SET_CPUID2, buffer.header()).status();
}

uint32_t PhysicalAddressBits(const Cpuid& cpuid) {
  const auto sizes = std::ranges::find(cpuid, kSizes, &kvm_cpuid_entry2::function);
  return sizes != cpuid.end() ? sizes->eax & 0xff : 36;
}

// The second field says how many of them KVM can map, or is zero for all.
void LimitPhysicalAddressBits(Cpuid& cpuid, uint32_t most) {
  const auto sizes = std::ranges::find(cpuid, kSizes, &kvm_cpuid_entry2::function);
  if (sizes == cpuid.end()) return;
  SetField(sizes->eax, 7, 0, std::min(sizes->eax & 0xff, most));
  SetField(sizes->eax, 23, 16, std::min(sizes->eax >> 16 & 0xff, most));
}

}  // namespace kvmcore::x86_64
