// The virtio socket device (virtio 1.2, 5.10), whose host side is Unix sockets.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "devices/built_in_device.h"
#include "kvmcore/devices/config.h"

namespace kvmcore::vsock {

inline constexpr size_t kMaxConnections = 1024;

absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const VsockConfig& config);

}  // namespace kvmcore::vsock
