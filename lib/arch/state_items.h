// The saved state of a vCPU or a chipset: values by number, most in the form of KVM's own ABI. Each
// architecture chooses the numbers, and its code decides the order in which they are restored.
#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "base/bits.h"
#include "base/status.h"

namespace kvmcore::arch {

// An item may be a register, a whole structure of them, or a device's state.
struct StateItems {
  template <typename T>
  void Put(uint64_t id, const T& value) {
    values[id] = StringOf(value);
  }
  template <typename T>
  absl::StatusOr<T> Get(uint64_t id) const {
    const auto found = values.find(id);
    T value{};
    if (found == values.end() || found->second.size() != sizeof(value)) {
      return DataLoss("the saved state lacks its item {:#x}, or has it in another size", id);
    }
    std::memcpy(&value, found->second.data(), sizeof(value));
    return value;
  }

  std::map<uint64_t, std::string> values;
};

struct BoardState {
  StateItems chipset;
  std::vector<StateItems> vcpus;
};

}  // namespace kvmcore::arch
