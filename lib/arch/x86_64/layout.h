// The guest's address map, ports and interrupt numbers.
#pragma once

#include <cstdint>

#include "kvmcore/base/address.h"
#include "kvmcore/base/units.h"

namespace kvmcore::x86_64 {

// Boot structures, which the guest may overwrite once it has read them.
inline constexpr GuestAddress kGdt(0x1000);
inline constexpr GuestAddress kBootInfo(0x7000);  // Linux's boot_params, or PVH's hvm_start_info.
inline constexpr GuestAddress kPageTables(0x9000);
inline constexpr GuestAddress kCmdline(0x20000);

// Backed by RAM, but kept from the guest's allocator as on a PC.
inline constexpr GuestRange kLegacyArea = {GuestAddress(0xa0000), 0x60000};
inline constexpr GuestRange kAcpiTables = {GuestAddress(0xe0000), 0x10000};
inline constexpr GuestRange kMpTable = {GuestAddress(0xf0000), 0x8000};
inline constexpr GuestAddress kResetVector(0xffff0);

// In the BIOS data area. A guest writes `kWarmReset` there to skip the memory test.
inline constexpr GuestAddress kResetFlag(0x472);
inline constexpr uint16_t kWarmReset = 0x1234;

// RAM that would lie here goes above it instead.
inline constexpr GuestRange kDeviceHole = {GuestAddress(3_GiB), 1_GiB};
inline constexpr GuestRange kPciMemory = {GuestAddress(0xc0000000), 512_MiB};
inline constexpr GuestAddress kPciEcam(0xe0000000);
inline constexpr GuestAddress kVirtioMmio(0xe1000000);
inline constexpr GuestAddress kGenerationId(0xe2000000);
inline constexpr GuestAddress kIoApic(0xfec00000);
inline constexpr GuestAddress kLocalApic(0xfee00000);
inline constexpr GuestAddress kKvmTss(
    0xfffbd000);  // Three pages that KVM needs on older Intel CPUs.

inline constexpr uint16_t kKeyboardPort = 0x60;
inline constexpr uint16_t kUartPort = 0x3f8;
inline constexpr uint16_t kPanicPort = 0x505;
inline constexpr uint16_t kSleepPort = 0x600;
inline constexpr uint16_t kResetPort = 0x601;
inline constexpr uint16_t kPciConfigPort = 0xcf8;

inline constexpr uint32_t kKeyboardIrq = 1;
inline constexpr uint32_t kUartIrq = 4;
inline constexpr uint32_t kFirstVirtioIrq = 5;
// Above those of the PICs, which are unmasked in a guest that has never heard of them.
inline constexpr uint32_t kGenerationIdIrq = 23;
inline constexpr uint32_t kIoApicPins = 24;

inline constexpr uint8_t kSleepTypeSoftOff = 5;
inline constexpr uint8_t kResetValue = 1;

}  // namespace kvmcore::x86_64
