// What a guest's ITS driver does, for tests and benchmarks.
#pragma once

#include <vector>

#include "kvmcore/base/units.h"
#include "kvmcore/its/its.h"
#include "support/its_commands.h"
#include "support/memory.h"

namespace kvmcore {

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

}  // namespace kvmcore
