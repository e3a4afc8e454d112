#include "base/unix_socket.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstring>
#include <utility>
#include <vector>

#include "base/status.h"

namespace kvmcore {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// Runs `bind` or `connect`, and returns whether it worked.
bool CallWithName(decltype(connect) call, const Fd& socket, const std::filesystem::path& path) {
  if (path.native().size() > kMaxSocketPath) {
    errno = ENAMETOOLONG;
    return false;
  }
  sockaddr_un address = {AF_UNIX, {}};
  path.native().copy(address.sun_path, kMaxSocketPath);
  return call(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0;
}

bool IsAbandoned(const std::filesystem::path& path) {
  std::error_code ignored;
  const Fd probe(socket(AF_UNIX, SOCK_STREAM | kFlags, 0));
  return is_socket(symlink_status(path, ignored)) && !CallWithName(connect, probe, path) &&
         errno == ECONNREFUSED;
}

}  // namespace

absl::StatusOr<Fd> ConnectTo(const std::filesystem::path& path) {
  Fd fd(socket(AF_UNIX, SOCK_STREAM | kFlags, 0));
  if (fd && CallWithName(connect, fd, path)) return fd;
  return ErrnoError("cannot connect to {}", Quote(path.native()));
}

absl::Status SendWithDescriptors(const Fd& socket, std::string_view peer, std::string_view message,
                                 std::span<const int> fds) {
  iovec text = {.iov_base = const_cast<char*>(message.data()), .iov_len = message.size()};
  msghdr header{};
  header.msg_iov = &text;
  header.msg_iovlen = 1;

  std::vector<std::byte> control(CMSG_SPACE(fds.size_bytes()));
  if (!fds.empty()) {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    auto* rights = reinterpret_cast<cmsghdr*>(control.data());
    rights->cmsg_len = CMSG_LEN(fds.size_bytes());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
  }
  if (std::cmp_equal(sendmsg(socket.get(), &header, MSG_NOSIGNAL), message.size()))
    return absl::OkStatus();
  return ErrnoError("cannot send to {}", peer);
}

ssize_t ReceiveWithDescriptors(int socket, iovec room, size_t most, std::vector<Fd>& received) {
  std::vector<std::byte> control(CMSG_SPACE(most * sizeof(int)));
  msghdr header{};
  header.msg_iov = &room;
  header.msg_iovlen = 1;
  header.msg_control = control.data();
  header.msg_controllen = control.size();
  const ssize_t count = recvmsg(socket, &header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);

  const cmsghdr* rights = count < 0 ? nullptr : CMSG_FIRSTHDR(&header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return count;
  std::vector<int> lot((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
  std::memcpy(lot.data(), CMSG_DATA(rights), lot.size() * sizeof(int));
  for (const int fd : lot) received.emplace_back(fd);
  return count;
}

absl::StatusOr<std::unique_ptr<UnixListener>> UnixListener::Create(
    const std::filesystem::path& path) {
  const std::string name = Quote(path.native());
  if (IsAbandoned(path)) unlink(path.c_str());
  Fd fd(socket(AF_UNIX, SOCK_STREAM | kFlags, 0));
  // The name takes the socket's mode, so it has no moment with a wider one.
  if (!fd || fchmod(fd.get(), 0600) != 0 || !CallWithName(bind, fd, path) ||
      listen(fd.get(), SOMAXCONN) != 0) {
    return ErrnoError("cannot listen on {}", name);
  }
  return std::unique_ptr<UnixListener>(new UnixListener(std::move(fd), path));
}

UnixListener::~UnixListener() { unlink(path_.c_str()); }

Fd UnixListener::Accept() const { return Fd(accept4(fd(), nullptr, nullptr, kFlags)); }

}  // namespace kvmcore
