// The value of `vmm`'s --net.
#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "kvmcore/devices/config.h"

namespace kvmcore::net {

// Reads "user" or "tap=NAME", and the options that follow it after commas.
absl::StatusOr<NetworkConfig> ParseNetwork(const std::string& text);

}  // namespace kvmcore::net
