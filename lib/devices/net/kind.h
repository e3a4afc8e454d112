// Network cards, as a kind of device.
#pragma once

#include "devices/device_kind.h"
#include "kvmcore/devices/config.h"

namespace kvmcore::net {

const DeviceKind<NetworkConfig>& Kind();

}  // namespace kvmcore::net
