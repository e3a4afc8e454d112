#include "sandbox/wire/line.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <bit>

namespace kvmcore::wire {
namespace {

[[noreturn]] void ThrowConnectionLost() { throw Error(ECONNRESET, "the connection has ended"); }

}  // namespace

Line::Line(Fd socket, Waiter wait) : socket_(std::move(socket)), wait_(std::move(wait)) {
  fcntl(fd(), F_SETFL, O_NONBLOCK);
}

void Line::WaitForEver(int socket, int16_t events) {
  pollfd ready = {.fd = socket, .events = events, .revents = 0};
  poll(&ready, 1, -1);
}

size_t Line::SendSome(std::string_view first, std::string_view second) const {
  std::array<iovec, 2> parts = {{{const_cast<char*>(first.data()), first.size()},
                                 {const_cast<char*>(second.data()), second.size()}}};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  const ssize_t count = sendmsg(fd(), &message, MSG_NOSIGNAL);
  if (count >= 0) return count;
  if (errno != EAGAIN && errno != EINTR) ThrowConnectionLost();
  return 0;
}

void Line::Queue(Kind kind, std::string_view body) {
  if (body.size() > kMaxBodySize) throw Error(E2BIG, "a request to the guest has at most 4 MiB");
  const Header header = {.kind = kind, .size = static_cast<uint32_t>(body.size())};
  const std::string_view head(reinterpret_cast<const char*>(&header), sizeof(header));
  const size_t sent = has_queued() ? 0 : SendSome(head, body);
  const size_t of_head = std::min(sent, head.size());
  queued_.append(head.substr(of_head)).append(body.substr(sent - of_head));
}

void Line::Flush() {
  if (has_queued()) queued_.erase(0, SendSome(queued_, {}));
}

void Line::Send(Kind kind, std::string_view body) {
  for (Queue(kind, body); has_queued(); Flush()) wait_(fd(), POLLOUT);
}

bool Line::Fill(char* place, size_t size, size_t& filled) const {
  while (filled < size) {
    const ssize_t count = read(fd(), place + filled, size - filled);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (count <= 0) ThrowConnectionLost();
    filled += count;
  }
  return true;
}

std::optional<Frame> Line::TryToReceive() {
  if (!Fill(header_.data(), header_.size(), header_filled_)) return std::nullopt;
  const auto header = std::bit_cast<Header>(header_);
  if (header.size > kMaxBodySize) ThrowBadMessage();
  if (body_.size() < header.size) body_.resize(header.size);
  if (!Fill(body_.data(), header.size, body_filled_)) return std::nullopt;

  header_filled_ = 0;
  body_filled_ = 0;
  return Frame{.kind = header.kind, .body = std::string_view(body_).substr(0, header.size)};
}

Frame Line::Receive() {
  while (true) {
    if (const std::optional<Frame> frame = TryToReceive()) return *frame;
    wait_(fd(), POLLIN);
  }
}

}  // namespace kvmcore::wire
