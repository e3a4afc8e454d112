// Which slot changes are allowed. The rules are those of KVM_SET_USER_MEMORY_REGION.
#pragma once

#include <cstdint>

#include <absl/status/status.h>

#include "memory/slot_set.h"

namespace kvmcore {

// Whether `slot` may join `slots`, or take the place of the version of it that is there.
absl::Status CheckSlot(const SlotSet& slots, const Slot& slot, uint32_t max_slots);

}  // namespace kvmcore
