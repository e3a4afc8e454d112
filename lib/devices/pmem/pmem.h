// The virtio persistent memory device (virtio 1.2, 5.19).
#pragma once

#include "devices/built_in_device.h"

namespace kvmcore::pmem {

// `config` is complete.
absl::StatusOr<std::shared_ptr<BuiltInDevice>> OpenDevice(const PmemConfig& config);

}  // namespace kvmcore::pmem
