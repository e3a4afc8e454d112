// The functions of vm-memory/lib.rs, from the library that scripts/bench builds.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>

#include "kvmcore/base/address.h"

namespace kvmcore::bench::vm_memory {

struct Memory;
struct Region {
  GuestAddress address;
  size_t size;
  std::byte* host;
};

using New = Memory*(const Region*, size_t);
using Free = void(Memory*);
using Sum = uint64_t(const Memory*, const GuestAddress*, size_t);
using Change = void(const Memory*, const Region*);

template <typename Function>
Function* Find(const char* name) {
  static void* const library =
      dlopen(KVMCORE_BINARY_DIR "/vm-memory/target/release/libvm_memory_peer.so", RTLD_NOW);
  void* function = library ? dlsym(library, name) : nullptr;
  if (function == nullptr) throw std::runtime_error("vm-memory is not built; use scripts/bench");
  return reinterpret_cast<Function*>(function);
}

}  // namespace kvmcore::bench::vm_memory
