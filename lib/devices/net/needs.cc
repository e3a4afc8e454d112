// What each backend needs from the kernel.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "devices/net/backend.h"
#include "devices/net/slirp_library.h"

namespace kvmcore::net {
namespace {

constexpr confine::Argument SocketFamily(uint32_t family) { return {.index = 0, .value = family}; }
// The bits that are not tested are flags.
constexpr confine::Argument SocketType(uint32_t type) {
  return {.index = 1, .value = type, .mask = 0xf};
}

// libslirp follows resolv.conf, which is replaced and not rewritten, and so needs its directory.
void AllowTheResolversFile(confine::Permissions& may) {
  std::error_code ignored;
  const std::filesystem::path file = std::filesystem::weakly_canonical("/etc/resolv.conf", ignored);
  may.AllowFile(file.parent_path(), confine::FileAccess::kRead);
  constexpr uint32_t kWritingFlags = O_ACCMODE | O_CREAT | O_TRUNC;
  may.Allow(SCMP_SYS(openat), {{.index = 2, .value = O_RDONLY, .mask = kWritingFlags}});
}

}  // namespace

void DeclareUserNetwork(confine::Needs& needs) {
  needs.libraries.push_back(SlirpLibrary::kFileName);
  confine::Permissions& may = needs.to_run;
  constexpr confine::Argument kUsualProtocol = {.index = 2, .value = 0};
  may.Allow(SCMP_SYS(socket), {SocketFamily(AF_INET), SocketType(SOCK_STREAM), kUsualProtocol});
  may.Allow(SCMP_SYS(socket), {SocketFamily(AF_INET), SocketType(SOCK_DGRAM)});
  may.Allow({SCMP_SYS(bind), SCMP_SYS(listen), SCMP_SYS(accept), SCMP_SYS(accept4),
             SCMP_SYS(connect), SCMP_SYS(shutdown), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg),
             SCMP_SYS(sendto), SCMP_SYS(getsockname), SCMP_SYS(getpeername), SCMP_SYS(getsockopt),
             SCMP_SYS(setsockopt)});
  may.AllowIoctls({FIONREAD});
  AllowTheResolversFile(may);

  // GLib seeds libslirp's random numbers from it.
  needs.to_set_up.AllowFile("/dev/urandom", confine::FileAccess::kRead);
  needs.to_set_up.Allow({SCMP_SYS(getppid)});  // Its last resort, in a jail with no such device.

  // libslirp tries these for a ping, for systemd's journal, and for a link-local name server.
  may.Refuse(EPERM, SCMP_SYS(socket), {SocketFamily(AF_INET), SocketType(SOCK_RAW)});
  may.Refuse(EPERM, SCMP_SYS(socket), {SocketFamily(AF_UNIX), SocketType(SOCK_DGRAM)});
  may.Refuse(EPERM, SCMP_SYS(ioctl), {{.index = 1, .value = SIOCGIFINDEX}});
}

void DeclareTap(confine::Needs& needs) {
  needs.to_run.AllowIoctls({TUNSETOFFLOAD});
  needs.to_set_up.AllowFile("/dev/net/tun", confine::FileAccess::kAll);
  needs.to_set_up.AllowIoctls({TUNSETIFF, TUNSETVNETHDRSZ});
  // These two look the interface up.
  needs.to_set_up.Allow(SCMP_SYS(socket), {SocketFamily(AF_UNIX)});
  needs.to_set_up.AllowIoctls({SIOCGIFINDEX});
}

}  // namespace kvmcore::net
