#include "machine/vsock_call.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/await.h"
#include "devices/vsock/vsock.h"
#include "machine/kvm_machine.h"

namespace kvmcore {

absl::Status KvmMachine::CallVsock(Fd socket, uint32_t port) {
  return devices_->With<vsock::Device>("", "a vsock device", [&](vsock::Device& device) {
    return device.Dial(std::move(socket), port);
  });
}

absl::StatusOr<Fd> DialVsock(Machine& machine, uint32_t port) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("cannot make a socket");
  }
  Fd callers(ends[0]);
  Fd devices(ends[1]);
  fcntl(devices.get(), F_SETFL, O_NONBLOCK);
  RETURN_IF_ERROR(dynamic_cast<KvmMachine&>(machine).CallVsock(std::move(devices), port));
  return callers;
}

// A byte at a time, because what follows the line is the guest's.
absl::Status AwaitVsockAnswer(const Fd& socket, std::chrono::steady_clock::time_point deadline,
                              int stopped) {
  for (char byte = 0; byte != '\n';) {
    std::array<pollfd, 1> ready = {{{socket.get(), POLLIN, 0}}};
    RETURN_IF_ERROR(AwaitGuest(ready, deadline, stopped));
    if (read(socket.get(), &byte, 1) != 1) return Unavailable("nobody listens on that vsock port");
  }
  return absl::OkStatus();
}

absl::StatusOr<Fd> Machine::ConnectVsock(uint32_t port, std::chrono::milliseconds timeout) {
  const auto deadline = DeadlineAfter(timeout);
  ASSIGN_OR_RETURN(const int stopped, StoppedDescriptor());
  ASSIGN_OR_RETURN(Fd socket, DialVsock(*this, port));
  RETURN_IF_ERROR(AwaitVsockAnswer(socket, deadline, stopped));
  return socket;
}

}  // namespace kvmcore
