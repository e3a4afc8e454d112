// The init of a sandbox's guest. Given the path of a Unix socket, it instead runs as an ordinary
// process and listens there, which is how it is tested and timed.

#include <sys/mman.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>

// It needs <sys/socket.h> first.
#include <linux/vm_sockets.h>

#include <csignal>
#include <cstdio>
#include <tuple>

#include "boot.h"
#include "session.h"
#include "system.h"

namespace agent {
namespace {

template <typename Address>
Fd Listen(int family, const Address& address) {
  Fd listener(Check(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket"));
  Check(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
        "cannot listen");
  Check(listen(listener.get(), SOMAXCONN), "cannot listen");
  return listener;
}

Fd ListenOnVsock() {
  sockaddr_vm address{};
  address.svm_family = AF_VSOCK;
  address.svm_cid = VMADDR_CID_ANY;
  address.svm_port = wire::kAgentPort;
  return Listen(AF_VSOCK, address);
}

Fd ListenAt(std::string_view path) {
  sockaddr_un address = {AF_UNIX, {}};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  return Listen(AF_UNIX, address);
}

// Empty unless it is from the host. A program in the guest could otherwise become root through us.
Fd AcceptTheHost(const Fd& listener, bool is_init) {
  sockaddr_vm peer{};
  socklen_t size = sizeof(peer);
  Fd connection(accept4(listener.get(), reinterpret_cast<sockaddr*>(&peer), &size, SOCK_CLOEXEC));
  return !is_init || peer.svm_cid == VMADDR_CID_HOST ? std::move(connection) : Fd();
}

[[noreturn]] void Serve(Fd listener, bool is_init) {
  std::signal(SIGCHLD, SIG_IGN);  // The kernel then reaps our children, and every orphan.
  std::signal(SIGPIPE, SIG_IGN);
  const Shared shared = {
      .is_init = is_init,
      .defaults = Fd(Check(memfd_create("defaults", MFD_CLOEXEC), "cannot make a file"))};
  while (true) {
    Fd connection = AcceptTheHost(listener, is_init);
    if (!connection || fork() != 0) continue;
    listener = Fd();
    if (!is_init) std::ignore = write(connection.get(), "OK\n", 3);  // As a vsock device answers.
    ServeConnection(std::move(connection), shared);
    _exit(0);
  }
}

// As container runtimes do. The kernel's own are too few for many servers.
void RaiseDescriptorLimit() {
  const rlimit limit = {.rlim_cur = 1 << 16, .rlim_max = 1 << 20};
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace
}  // namespace agent

int main(int argc, char** argv) try {
  if (getpid() != 1) {
    if (argc != 2) throw std::invalid_argument("outside a guest, give the socket to listen on");
    agent::Serve(agent::ListenAt(argv[1]), /*is_init=*/false);
  }
  agent::Boot();
  agent::RaiseDescriptorLimit();
  agent::Serve(agent::ListenOnVsock(), /*is_init=*/true);
} catch (const std::exception& error) {
  std::fprintf(stderr, "kvmcore-agent: %s\n", error.what());  // NOLINT(modernize-use-std-print)
  if (getpid() != 1) return 1;
  tcdrain(STDERR_FILENO);
  reboot(RB_POWER_OFF);
}
