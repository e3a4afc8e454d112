// Shorthand for tests that use guest memory.
#pragma once

#include <cstdint>

#include "base/bits.h"
#include "kvmcore/memory/guest_memory.h"
#include "support/must.h"

namespace kvmcore {

constexpr GuestAddress Page(uint64_t number) { return AddressOf(Gfn(number)); }

inline HostMemory Pages(uint64_t count) {
  return Must(HostMemory::Anonymous(count * kFrameSize, PageSize::kBase));
}

template <typename T = uint64_t>
T Peek(const GuestMemory& memory, GuestAddress address) {
  T value{};
  Must(memory.Read(address, WritableBytesOf(value)));
  return value;
}

template <typename T = uint64_t>
void Poke(GuestMemory& memory, GuestAddress address, const std::type_identity_t<T>& value) {
  Must(memory.Write(address, BytesOf(value)));
}

}  // namespace kvmcore
