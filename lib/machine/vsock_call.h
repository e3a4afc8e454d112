// A call from the host to one of a guest's vsock ports, in two steps. Another process can take the
// second.
#pragma once

#include <chrono>

#include "kvmcore/machine/machine.h"

namespace kvmcore {

// It does not wait for the guest.
absl::StatusOr<Fd> DialVsock(Machine& machine, uint32_t port);

// Takes the answer off the socket. The error is an unavailable one if nobody listens. It also gives
// up once `stopped`, which may be negative, is readable.
absl::Status AwaitVsockAnswer(const Fd& socket, std::chrono::steady_clock::time_point deadline,
                              int stopped);

}  // namespace kvmcore
