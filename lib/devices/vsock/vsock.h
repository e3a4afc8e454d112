// The virtio socket device (virtio 1.2, 5.10), whose host side is Unix sockets.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "devices/built_in_device.h"
#include "kvmcore/base/fd.h"
#include "kvmcore/devices/config.h"

namespace kvmcore::vsock {

inline constexpr size_t kMaxConnections = 1024;
inline constexpr uint32_t kAgentPort = 19267;

class Device : public BuiltInDevice {
 public:
  // As if that socket had sent "CONNECT <port>". It does not block.
  virtual absl::Status Dial(Fd socket, uint32_t guest_port) = 0;
};

absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const VsockConfig& config);

}  // namespace kvmcore::vsock
