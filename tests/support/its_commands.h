// An ITS's registers and commands, as a guest sees them (IHI 0069, chapters 5 and 12).
#pragma once

#include <array>
#include <cstdint>

namespace kvmcore::gits {

inline constexpr uint64_t kCtlr = 0x0;
inline constexpr uint64_t kTyper = 0x8;
inline constexpr uint64_t kCbaser = 0x80;
inline constexpr uint64_t kCwriter = 0x88;
inline constexpr uint64_t kCreadr = 0x90;
inline constexpr uint64_t kDeviceBaser = 0x100;
inline constexpr uint64_t kCollectionBaser = 0x108;
inline constexpr uint64_t kValid = uint64_t{1} << 63;

using Command = std::array<uint64_t, 4>;

enum Opcode : uint8_t {
  kMovi = 1,
  kInt = 3,
  kClear = 4,
  kMapi = 0xb,
  kInv = 0xc,
  kInvall = 0xd,
  kDiscard = 0xf
};

constexpr Command OnEvent(Opcode opcode, uint64_t device, uint64_t event, uint64_t icid = 0) {
  return {opcode | device << 32, event, icid, 0};
}
constexpr Command Mapd(uint64_t device, uint64_t itt, uint64_t bits, bool valid = true) {
  return {0x08 | device << 32, bits - 1, itt | (valid ? kValid : 0), 0};
}
constexpr Command Mapc(uint64_t icid, uint64_t target, bool valid = true) {
  return {0x09, 0, icid | target << 16 | (valid ? kValid : 0), 0};
}
constexpr Command Mapti(uint64_t device, uint64_t event, uint64_t intid, uint64_t icid) {
  return {0x0a | device << 32, event | intid << 32, icid, 0};
}
constexpr Command Movall(uint64_t from, uint64_t to) { return {0x0e, 0, from << 16, to << 16}; }
constexpr Command Sync(uint64_t target) { return {0x05, 0, target << 16, 0}; }

}  // namespace kvmcore::gits
