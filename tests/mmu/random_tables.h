// A few frames of random x86-64 tables that alias, loop and map each other.
#pragma once

#include <random>

#include "mmu/shadow/format.h"
#include "support/memory.h"

namespace kvmcore::shadow {

class RandomTables {
 public:
  static constexpr uint64_t kFrames = 24;

  RandomTables(GuestMemory& memory, uint64_t seed, Pte never) : random_(seed), never_(never) {
    Must(memory.Create(Page(0), Pages(1024)));
    for (uint64_t frame = 0; frame < kFrames; ++frame) {
      for (const uint64_t index : kIndices)
        Poke(memory, Page(frame) + index * sizeof(Pte), Entry());
    }
  }

  bool OneIn(uint64_t count) { return random_() % count == 0; }
  Gfn Frame() { return Gfn(random_() % kFrames); }

  // If it lands in a table, it is on an entry that is in use.
  VirtualAddress Address() {
    uint64_t bits = 0;
    for (int field = 0; field <= kMaxLevels; ++field) bits = bits << 9 | kIndices[random_() % 3];
    return k64Bit.Canonical(bits * sizeof(Pte));
  }

  Pte Entry() {
    Pte entry = AddressOf(Frame()).value() | (random_() & (kAccessed | kDirty | kGlobal));
    if (OneIn(10))
      entry = (entry & ~kAddress) | kLarge | random_() % 2 * k64Bit.SpanAt(2) |
              random_() % 2 * kLargePat;
    if (OneIn(40)) entry |= kLarge;             // Misaligned.
    if (OneIn(40)) entry |= uint64_t{1} << 33;  // Outside memory.
    for (const Pte right : {kPresent, kWritable, kUser}) entry |= OneIn(12) ? 0 : right;
    return (entry | (OneIn(12) ? kNoExecute : 0)) & ~never_;
  }

 private:
  static constexpr std::array<uint64_t, 3> kIndices = {0, 1, 511};
  static constexpr auto Page = kvmcore::Page;  // NOLINT(readability-identifier-naming)

  std::mt19937_64 random_;
  const Pte never_;
};

}  // namespace kvmcore::shadow
