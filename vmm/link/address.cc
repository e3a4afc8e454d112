#include "link/address.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <absl/functional/function_ref.h>
#include <absl/strings/numbers.h>

#include "base/status.h"

namespace vmm {
namespace {

using kvmcore::Fd;
using kvmcore::InvalidArgument;
using kvmcore::Quote;

// Unlike TCP's, this buffer does not grow. A small one has the two ends take turns.
constexpr int kUnixBufferSize = 4 << 20;

bool RemovePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

absl::StatusOr<Address> ParseHostAndPort(std::string_view text) {
  const size_t colon = text.rfind(':');
  uint32_t port = 0;
  if (colon == std::string_view::npos ||
      !absl::SimpleAtoi(std::string(text.substr(colon + 1)), &port) || port > UINT16_MAX) {
    return InvalidArgument("expected HOST:PORT or a socket's path, not {}", Quote(text));
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find(':') != std::string_view::npos) {
    return InvalidArgument("an IPv6 address needs brackets, as in [::1]:PORT");
  }
  return Address{.host = std::string(host), .port = static_cast<uint16_t>(port)};
}

template <typename Value>
void SetOption(const Fd& socket, int level, int name, Value value) {
  setsockopt(socket.get(), level, name, &value, sizeof(value));
}

// A short message is most often what a held guest is waiting for.
void SendAtOnce(const Fd& socket) { SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1); }

// Returns the first socket, of one for each of the host's addresses, with which `use` succeeds.
absl::StatusOr<Fd> TryEach(const Address& address, const char* verb,
                           absl::FunctionRef<bool(const Fd&, const addrinfo&)> use) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &first);
  if (error != 0) {
    return kvmcore::NotFound("cannot find host {}: {}", Quote(address.host), gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  absl::Status failure;
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
    Fd fd(socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd && use(fd, *one) && fcntl(fd.get(), F_SETFL, O_NONBLOCK) == 0) return fd;
    if (errno == EINPROGRESS) errno = ETIMEDOUT;
    failure = kvmcore::ErrnoError("cannot {} {}", verb, Quote(address.ToText()));
  }
  return failure;
}

absl::StatusOr<Fd> ListenOnTcp(const Address& address) {
  if (address.host.empty()) {
    absl::StatusOr<Fd> both_families = ListenOnTcp({.host = "::", .port = address.port});
    if (both_families.ok()) return both_families;
    return ListenOnTcp({.host = "0.0.0.0", .port = address.port});
  }
  return TryEach(address, "listen on", [](const Fd& socket, const addrinfo& place) {
    SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    SetOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    return bind(socket.get(), place.ai_addr, place.ai_addrlen) == 0 &&
           listen(socket.get(), SOMAXCONN) == 0;
  });
}

uint16_t PortOf(const Fd& socket) {
  sockaddr_in6 place{};  // IPv4 has its port in the same place.
  socklen_t size = sizeof(place);
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&place), &size);
  return ntohs(place.sin6_port);
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  if (RemovePrefix(text, "tcp://") || RemovePrefix(text, "tcp:")) return ParseHostAndPort(text);
  const bool is_unix = RemovePrefix(text, "unix://") || RemovePrefix(text, "unix:");
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (!is_unix && has(":") && (!has("/") || has("://"))) {
    if (has("/")) return InvalidArgument("expected HOST:PORT or a path, not {}", Quote(text));
    return ParseHostAndPort(text);
  }
  if (text.empty()) return InvalidArgument("the address is empty");
  const bool lacks_a_host_or_port = text.find_first_not_of("0123456789.") == std::string_view::npos;
  if (!is_unix && lacks_a_host_or_port) return ParseHostAndPort(text);
  return Address{.path = std::string(text)};
}

std::string Address::ToText() const {
  if (!is_tcp()) return path;
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return is_ipv6 ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

absl::StatusOr<Fd> Dial(const Address& address) {
  if (!address.is_tcp()) {
    ASSIGN_OR_RETURN(Fd socket, kvmcore::ConnectTo(address.path));
    SetOption(socket, SOL_SOCKET, SO_SNDBUF, kUnixBufferSize);
    return socket;
  }
  return TryEach(address, "connect to", [](const Fd& socket, const addrinfo& place) {
    SendAtOnce(socket);
    SetOption(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = 10, .tv_usec = 0});
    return connect(socket.get(), place.ai_addr, place.ai_addrlen) == 0;
  });
}

absl::StatusOr<Listener> Listener::Open(Address address) {
  Listener listener;
  if (address.is_tcp()) {
    ASSIGN_OR_RETURN(listener.tcp_, ListenOnTcp(address));
    address.port = PortOf(listener.tcp_);
  } else {
    ASSIGN_OR_RETURN(listener.unix_, kvmcore::UnixListener::Create(address.path));
  }
  listener.address_ = std::move(address);
  return listener;
}

Fd Listener::Accept() const {
  Fd socket(accept4(fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket && address_.is_tcp()) SendAtOnce(socket);
  return socket;
}

}  // namespace vmm
