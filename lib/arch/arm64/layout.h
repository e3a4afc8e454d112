// The guest's address map and interrupt numbers. Everything is aligned for 64 KiB pages.
#pragma once

#include <cstdint>

#include "kvmcore/base/address.h"
#include "kvmcore/base/units.h"

namespace kvmcore::arm64 {

inline constexpr GuestRange kDistributor = {GuestAddress(0x0800'0000), 64_KiB};
inline constexpr GuestAddress kIts(0x0808'0000);
// The bridge's, and not in the device tree.
inline constexpr GuestAddress kHiddenIts(0x0810'0000);
inline constexpr GuestAddress kHiddenItsMemory(0x0812'0000);
inline constexpr GuestAddress kUart(0x0900'0000);
inline constexpr GuestAddress kClock(0x0901'0000);
inline constexpr GuestAddress kGenerationId(0x0902'0000);
inline constexpr GuestAddress kPanic(0x0903'0000);
inline constexpr GuestAddress kBootTimer(0x40000000);
inline constexpr GuestAddress kRedistributors(0x0a00'0000);
inline constexpr uint64_t kRedistributorSize = 128_KiB;
inline constexpr GuestAddress kVirtioMmio(0x0c00'0000);
inline constexpr GuestAddress kPciEcam(0x1000'0000);
inline constexpr GuestRange kPciMemory = {GuestAddress(0x2000'0000), 512_MiB};

inline constexpr GuestAddress kRam(2_GiB);

// Shared peripheral interrupts, numbered from 0 as in a device tree. Their INTIDs begin at 32.
inline constexpr uint32_t kFirstSpi = 32;
inline constexpr uint32_t kUartSpi = 0;
inline constexpr uint32_t kGenerationIdSpi = 1;
inline constexpr uint32_t kFirstVirtioSpi = 32;
inline constexpr uint32_t kSpiCount = 64;

// The affinity fields of the MPIDR that KVM gives a vCPU. An SGI can name only 16 in a cluster.
constexpr uint32_t AffinityOf(uint32_t vcpu) { return (vcpu / 16) << 8 | vcpu % 16; }

}  // namespace kvmcore::arm64
