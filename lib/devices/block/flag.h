// The value of --disk.
#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "kvmcore/devices/config.h"

namespace kvmcore::block {

absl::StatusOr<DiskConfig> ParseDisk(const std::string& text);

}  // namespace kvmcore::block
