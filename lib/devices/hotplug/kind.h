// Hot-pluggable memory, as a kind of device.
#pragma once

#include "devices/device_kind.h"
#include "kvmcore/devices/config.h"

namespace kvmcore::hotplug {

const DeviceKind<HotplugConfig>& Kind();

}  // namespace kvmcore::hotplug
