// What a guest's GIC driver does, for tests and benchmarks.
#pragma once

#include <array>
#include <vector>

#include "kvmcore/its/its.h"
#include "kvmcore/its/redistributors.h"
#include "support/memory.h"

namespace kvmcore {

namespace gits {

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

}  // namespace gits

// Drives one ITS, with its tables in the 64 MiB from `area`.
class ItsDriver {
 public:
  ItsDriver(GuestMemory& memory, Its& its, uint64_t area)
      : memory_(memory), its_(its), area_(area) {
    Write(gits::kCbaser, gits::kValid | queue().value());
    Write(gits::kDeviceBaser, gits::kValid | device_table().value() | 0x200 | 7);
    Write(gits::kCollectionBaser, gits::kValid | collection_table().value());
    Write<uint32_t>(gits::kCtlr, 1);
  }

  GuestAddress queue() const { return GuestAddress(area_); }  // Has 128 entries at first.
  GuestAddress device_table() const { return queue() + 1_MiB; }
  GuestAddress collection_table() const { return queue() + 2_MiB; }  // Has 512.
  uint64_t Itt(uint64_t index) const { return area_ + 4_MiB + index * 512_KiB; }

  template <typename T = uint64_t>
  T Read(uint64_t offset) const {
    T value = 0;
    its_.Read(offset, WritableBytesOf(value));
    return value;
  }
  template <typename T = uint64_t>
  void Write(uint64_t offset, std::type_identity_t<T> value) const {
    its_.Write(offset, BytesOf(value));
  }

  void Post(const std::vector<gits::Command>& commands) const {
    const uint64_t size = ((Read(gits::kCbaser) & 0xff) + 1) * 4_KiB;
    uint64_t next = Read(gits::kCwriter);
    for (const gits::Command& command : commands) {
      Poke<gits::Command>(memory_, queue() + next, command);
      next = (next + sizeof(command)) % size;
    }
    Write<uint32_t>(gits::kCwriter, next);
  }
  // Waits for them to complete, and returns whether all were accepted.
  bool Run(const std::vector<gits::Command>& commands) const {
    const uint64_t errors = its_.stats().command_errors;
    Post(commands);
    while (Read<uint32_t>(gits::kCreadr) != Read<uint32_t>(gits::kCwriter)) {
    }
    return its_.stats().command_errors == errors;
  }
  bool Run(const gits::Command& command) const { return Run(std::vector{command}); }

 private:
  GuestMemory& memory_;
  Its& its_;
  const uint64_t area_;
};

// Two ITSes on software redistributors, with every LPI enabled at one priority.
struct Gic {
  static constexpr std::array kFrames = {GuestAddress(0x1'0808'0000), GuestAddress(0x1'080a'0000)};
  static constexpr GuestAddress kProperties{64_KiB};
  static constexpr uint64_t kPropbaser = kProperties.value() | 15;
  static constexpr uint64_t Pendbaser(uint64_t target) { return 1_MiB + target * 64_KiB; }

  explicit Gic(uint32_t targets) : sink(Must(Redistributors::Create(memory, targets))) {
    Must(memory.Write(kProperties, std::vector(kLpiCount, std::byte{0xa1})));
    for (uint32_t target = 0; target < targets; ++target)
      Must(sink->EnableLpis(target, kPropbaser, Pendbaser(target)));
  }

  Delivery Signal(uint32_t device, uint32_t event, size_t frame = 0) const {
    return group->Signal({kFrames[frame] + Its::kDoorbellOffset, event, device});
  }
  std::vector<uint32_t> TakeAll(uint32_t target) const {
    std::vector<uint32_t> taken;
    while (const std::optional<uint32_t> intid = sink->Acknowledge(target)) taken.push_back(*intid);
    return taken;
  }

  GuestMemory memory;
  const SlotId ram = Must(memory.Create(GuestAddress(0), Pages(192_MiB / kFrameSize)));
  const std::unique_ptr<Redistributors> sink;
  const std::unique_ptr<ItsGroup> group = Must(ItsGroup::Create(memory, *sink, kFrames));
  Its& its = group->its(0);
  const ItsDriver driver{memory, its, 64_MiB};
  const ItsDriver second_driver{memory, group->its(1), 128_MiB};
};

}  // namespace kvmcore
