// The balloon, as a kind of device.
#pragma once

#include "devices/device_kind.h"
#include "kvmcore/devices/config.h"

namespace kvmcore::balloon {

const DeviceKind<BalloonConfig>& Kind();

// Whether a guest with `boot_memory` can be asked to give up `target` bytes.
absl::Status CheckTarget(uint64_t target, uint64_t boot_memory);

}  // namespace kvmcore::balloon
