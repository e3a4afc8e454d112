// Where the host's programs call the guest. Each sends "CONNECT <port>\n", as it would to
// Firecracker. For the device's thread.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "base/unix_socket.h"
#include "kvmcore/base/poller.h"

namespace kvmcore::vsock {

class HostDoor {
 public:
  using OnCall = std::function<void(Fd socket, uint32_t guest_port)>;

  // With no listener it stays shut.
  HostDoor(std::unique_ptr<UnixListener> listener, OnCall on_call)
      : listener_(std::move(listener)), on_call_(std::move(on_call)) {}

  // No more than `room` callers are let in. The rest wait in the kernel's queue.
  void Watch(Poller& poller, size_t room);
  size_t callers() const { return callers_.size(); }

 private:
  struct Caller {
    Fd socket;
    std::string line;
  };

  // Returns whether there is more to hear.
  bool Hear(Caller& caller);

  const std::unique_ptr<UnixListener> listener_;
  const OnCall on_call_;
  std::list<Caller> callers_;  // Those that have not yet named a port.
  bool out_of_descriptors_ = false;
};

}  // namespace kvmcore::vsock
