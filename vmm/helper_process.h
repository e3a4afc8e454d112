// A process that does for a guest's what that must not be able to do itself, such as using the
// network or a key.
#pragma once

#include <sys/socket.h>

#include <array>
#include <csignal>

#include <absl/functional/function_ref.h>

#include "base/status.h"
#include "kvmcore/base/fd.h"

namespace vmm {

// Before there is any thread. Each of the two gets one end of a socket that carries messages. The
// helper should return from `serve` once the other end has closed.
inline absl::StatusOr<kvmcore::Fd> StartHelper(absl::FunctionRef<void(kvmcore::Fd line)> serve) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return kvmcore::ErrnoError("cannot make a socket");
  }
  kvmcore::Fd ours(ends[0]);
  kvmcore::Fd theirs(ends[1]);

  // Once we are confined, we could not reap it. LeakSanitizer has to wait for a child of its own.
  if (!KVMCORE_SANITIZED) std::signal(SIGCHLD, SIG_IGN);
  const pid_t child = fork();
  if (child < 0) return kvmcore::ErrnoError("cannot start a process");
  if (child != 0) return ours;

  ours = kvmcore::Fd();
  // A terminal's signals go to both processes, and this one has its last work to do.
  for (const int signal : {SIGINT, SIGHUP, SIGTERM}) std::signal(signal, SIG_IGN);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  serve(std::move(theirs));
  _exit(0);
}

}  // namespace vmm
