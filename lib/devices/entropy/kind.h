// A source of random numbers, as a kind of device.
#pragma once

#include "devices/device_kind.h"

namespace kvmcore::entropy {

const DeviceKind<RateLimit>& Kind();

}  // namespace kvmcore::entropy
