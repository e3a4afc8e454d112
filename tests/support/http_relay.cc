#include "support/http_relay.h"

#include <netinet/tcp.h>

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include "kvmcore/base/units.h"
#include "support/sockets.h"

namespace kvmcore {
namespace {

using Clock = std::chrono::steady_clock;

bool SendAll(const Fd& socket, std::string_view bytes) {
  return std::cmp_equal(send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
}

Fd WithNoDelay(Fd socket) {
  const int yes = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
  return socket;
}

// Up to and with the empty line. Empty at the end of the stream.
std::string ReceiveHead(const Fd& socket) {
  constexpr std::string_view kEnd = "\r\n\r\n";
  std::string head;
  while (!head.ends_with(kEnd)) {
    std::array<char, 2048> next;
    const ssize_t count = recv(socket.get(), next.data(), next.size(), MSG_PEEK);
    if (count <= 0) return "";
    const size_t end = (head + std::string(next.data(), count)).find(kEnd);
    head += Receive(socket, end == std::string::npos ? count : end + kEnd.size() - head.size());
  }
  return head;
}

uint64_t BodySize(const std::string& head) {
  constexpr std::string_view kField = "\ncontent-length:";
  const size_t field = absl::AsciiStrToLower(head).find(kField);
  return field == std::string::npos ? 0 : std::stoull(head.substr(field + kField.size()));
}

std::string ErrorAnswer(int status, const char* code) {
  const std::string body = fmt::format("<Error><Code>{}</Code></Error>", code);
  return fmt::format("HTTP/1.1 {} Sorry\r\nContent-Length: {}\r\n\r\n{}", status, body.size(),
                     body);
}

}  // namespace

uint16_t PortOf(const Fd& socket) {
  Endpoint bound = Endpoint::Tcp(0);
  MustSucceed(getsockname(socket.get(), &bound.address.any, &bound.size), "getsockname");
  return ntohs(bound.address.inet.sin_port);
}

HttpRelay::HttpRelay(uint16_t server_port, RelayHabits habits)
    : server_port_(server_port),
      habits_(habits),
      listener_(Endpoint::Tcp(0).Listen()),
      port_(PortOf(listener_)) {
  listen(listener_.get(), SOMAXCONN);
  thread_ = std::jthread([this] { Listen(); });
}

HttpRelay::~HttpRelay() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
  for (const Client& client : clients_) shutdown(client.socket.get(), SHUT_RDWR);
}

HttpRelay::Counts HttpRelay::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

void HttpRelay::Listen() {
  while (true) {
    Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket && errno == EINVAL) return;
    if (!socket) continue;
    Client& client = clients_.emplace_back(Client{.socket = WithNoDelay(std::move(socket))});
    client.thread = std::jthread([this, &client] {
      const Fd server = WithNoDelay(Endpoint::Tcp(server_port_).Connect());
      std::string buffer(256_KiB, '\0');
      while (PassOneRequest(client.socket, server, buffer)) {
      }
      shutdown(client.socket.get(), SHUT_RDWR);
    });
  }
}

HttpRelay::Fault HttpRelay::CountAndChoose(const std::string& head) {
  const bool is_a_read = head.starts_with("GET ");
  const std::scoped_lock lock(mutex_);
  ++counts_.requests;
  counts_.reads += is_a_read ? 1 : 0;
  counts_.bytes_up += BodySize(head);
  if (is_out_) return Fault::kDropTheRequest;
  if (habits_.fails_one_in == 0 || random_() % habits_.fails_one_in != 0) return Fault::kNone;

  const auto fault = static_cast<Fault>(counts_.faults++ % static_cast<int>(Fault::kNone));
  // Nothing but TLS could protect a listing.
  const bool is_checked = is_a_read && head.find("list-type") == std::string::npos;
  return fault == Fault::kFlipAByte && !is_checked ? Fault::kSlowDown : fault;
}

bool HttpRelay::PassOneRequest(const Fd& client, const Fd& server, std::string& buffer) {
  const std::string head = ReceiveHead(client);
  const std::string body = BodySize(head) == 0 ? "" : Receive(client, BodySize(head));
  if (head.empty() || body.size() != BodySize(head)) return false;
  const Fault fault = CountAndChoose(head);
  std::this_thread::sleep_for(fault == Fault::kStall ? std::chrono::seconds(1) : habits_.delay);

  if (has_expired_) return SendAll(client, ErrorAnswer(400, "ExpiredToken"));
  if (fault == Fault::kSlowDown) return SendAll(client, ErrorAnswer(503, "SlowDown"));
  if (fault == Fault::kInternalError) return SendAll(client, ErrorAnswer(500, "InternalError"));
  if (fault == Fault::kDropTheRequest || !SendAll(server, head + body)) return false;
  return PassAnswer(client, server, fault, buffer);
}

bool HttpRelay::PassAnswer(const Fd& client, const Fd& server, Fault fault, std::string& buffer) {
  const std::string head = ReceiveHead(server);
  if (head.empty() || fault == Fault::kDropTheAnswer || !SendAll(client, head)) return false;
  const uint64_t size = BodySize(head);
  const uint64_t to_pass = fault == Fault::kCutTheAnswer ? size / 2 : size;
  const bool is_an_object = head.starts_with("HTTP/1.1 206");

  const Clock::time_point start = Clock::now();
  for (uint64_t passed = 0; passed < to_pass;) {
    const ssize_t count =
        recv(server.get(), buffer.data(), std::min(buffer.size(), to_pass - passed), MSG_WAITALL);
    if (count <= 0) return false;
    if (fault == Fault::kFlipAByte && is_an_object && passed == 0) buffer[count / 2] ^= 1;
    passed += count;
    const std::chrono::duration<double> due(static_cast<double>(passed) / habits_.bytes_a_second);
    std::this_thread::sleep_until(start + due);
    if (!SendAll(client, std::string_view(buffer).substr(0, count))) return false;
    const std::scoped_lock lock(mutex_);
    counts_.bytes_down += count;
  }
  return fault != Fault::kCutTheAnswer;
}

}  // namespace kvmcore
