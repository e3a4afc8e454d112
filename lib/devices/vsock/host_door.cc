#include "devices/vsock/host_door.h"

#include <poll.h>

#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

namespace kvmcore::vsock {
namespace {

constexpr size_t kMaxLine = 32;

}  // namespace

void HostDoor::Watch(Poller& poller, size_t room) {
  if (!listener_) return;
  for (auto caller = callers_.begin(); caller != callers_.end(); ++caller) {
    poller.Add(caller->socket.get(), POLLIN, [this, caller](int) {
      if (!Hear(*caller)) callers_.erase(caller);
    });
  }
  if (std::exchange(out_of_descriptors_, false)) {
    poller.WakeWithin(std::chrono::milliseconds(100));
  } else if (callers_.size() < room) {
    poller.Add(listener_->fd(), POLLIN, [this](int) {
      Fd socket = listener_->Accept();
      out_of_descriptors_ = !socket && errno != EAGAIN;
      if (socket) callers_.push_back({std::move(socket), ""});
    });
  }
}

// A byte at a time, because what follows the line is the guest's.
bool HostDoor::Hear(Caller& caller) {
  while (!caller.line.ends_with('\n')) {
    char byte = 0;
    const ssize_t count = read(caller.socket.get(), &byte, 1);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    if (caller.line.size() == kMaxLine) return false;
    caller.line += byte;
  }
  const std::string verb = "CONNECT ";
  uint32_t port = 0;
  if (absl::StartsWithIgnoreCase(caller.line, verb) &&
      absl::SimpleAtoi(caller.line.substr(verb.size()), &port)) {
    on_call_(std::move(caller.socket), port);
  }
  return false;
}

}  // namespace kvmcore::vsock
