// A disk whose requests another process serves, straight from the guest's memory.
#pragma once

#include <memory>

#include "devices/built_in_device.h"
#include "kvmcore/devices/config.h"

namespace kvmcore {

// It has as many of `config.queues` as the backend offers.
absl::StatusOr<std::shared_ptr<BuiltInDevice>> OpenVhostUserDisk(const DiskConfig& config);

}  // namespace kvmcore
