// Disks, as a kind of device.
#pragma once

#include "devices/device_kind.h"
#include "kvmcore/devices/config.h"

namespace kvmcore::block {

const DeviceKind<DiskConfig>& Kind();

}  // namespace kvmcore::block
