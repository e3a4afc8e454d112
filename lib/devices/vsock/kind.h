// Vsock, as a kind of device.
#pragma once

#include "devices/device_kind.h"
#include "kvmcore/devices/config.h"

namespace kvmcore::vsock {

const DeviceKind<VsockConfig>& Kind();

}  // namespace kvmcore::vsock
