// Blocking sockets for a test's own servers and clients. A wait of five minutes fails.
#pragma once

#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <string>

#include "kvmcore/base/fd.h"
#include "support/must.h"

namespace kvmcore {

inline void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

struct Endpoint {
  static Endpoint Unix(const std::string& path) {
    Endpoint endpoint = {{.local = {AF_UNIX, {}}}, sizeof(sockaddr_un)};
    path.copy(endpoint.address.local.sun_path, sizeof(sockaddr_un::sun_path) - 1);
    return endpoint;
  }
  static Endpoint Tcp(uint16_t port, uint32_t host = INADDR_LOOPBACK) {
    return {{.inet = {AF_INET, htons(port), {htonl(host)}, {}}}, sizeof(sockaddr_in)};
  }

  Fd Listen() const {
    Fd fd = Open();
    MustSucceed(bind(fd.get(), &address.any, size), "bind");
    MustSucceed(listen(fd.get(), 16), "listen");
    return fd;
  }
  Fd Connect() const {
    Fd fd = Open();
    MustSucceed(connect(fd.get(), &address.any, size), "connect");
    return fd;
  }
  Fd Open() const { return Patient(socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

  static Fd Patient(int fd) {
    const timeval limit = {300, 0};
    MustSucceed(fd, "socket");
    for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
      setsockopt(fd, SOL_SOCKET, way, &limit, sizeof(limit));
    return Fd(fd);
  }

  union {
    sockaddr any;
    sockaddr_in inet;
    sockaddr_un local;
  } address;
  socklen_t size;
};

struct SocketPair {
  SocketPair() {
    std::array<int, 2> ends{};
    MustSucceed(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
    one = Endpoint::Patient(ends[0]);
    other = Endpoint::Patient(ends[1]);
  }

  Fd one;
  Fd other;
};

inline Fd Accept(const Fd& listener) {
  return Endpoint::Patient(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
}

inline void Send(const Fd& socket, std::string_view bytes) {
  MustSucceed(send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), "send");
}

// Fewer only at the end of the stream.
inline std::string Receive(const Fd& socket, size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(recv(socket.get(), bytes.data(), size, MSG_WAITALL), 0));
  return bytes;
}

}  // namespace kvmcore
