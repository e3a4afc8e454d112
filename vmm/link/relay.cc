#include "link/relay.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <vector>

namespace vmm {
namespace {

// How long last words may take to get out.
constexpr int kLingeringMilliseconds = 2000;

class PlainSocket final : public Stream {
 public:
  explicit PlainSocket(int fd) : fd_(fd) {}

  int fd() const override { return fd_; }
  ptrdiff_t Read(std::span<std::byte> room, int& events) override {
    return Outcome(recv(fd_, room.data(), room.size(), MSG_DONTWAIT), POLLIN, events);
  }
  ptrdiff_t Write(std::span<const std::byte> bytes, int& events) override {
    return Outcome(send(fd_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL), POLLOUT,
                   events);
  }

 private:
  static ptrdiff_t Outcome(ssize_t count, int awaited, int& events) {
    if (count > 0) return count;
    if (count == 0 || errno != EAGAIN) return kEnded;
    events |= awaited;
    return 0;
  }

  const int fd_;
};

// One direction. What its receiver no longer takes is dropped, so that we still see its sender end.
class Flow {
 public:
  Flow(Stream& from, Stream& to) : from_(from), to_(to) {}

  bool has_ended() const { return has_ended_; }

  // Returns whether it got any further.
  bool Advance(int& senders_events, int& receivers_events) {
    if (has_ended_) return false;
    if (pending_.empty()) {
      const ptrdiff_t count = from_.Read(buffer_, senders_events);
      has_ended_ = count == Stream::kEnded;
      if (count > 0 && !is_refused_) pending_ = std::span(buffer_).first(count);
      return count != 0;
    }
    const ptrdiff_t count = to_.Write(pending_, receivers_events);
    is_refused_ = count == Stream::kEnded;
    pending_ = pending_.subspan(is_refused_ ? pending_.size() : count);
    return count != 0;
  }

 private:
  Stream& from_;
  Stream& to_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(256 << 10);
  std::span<std::byte> pending_;
  bool has_ended_ = false;
  bool is_refused_ = false;
};

}  // namespace

void Relay(int local_socket, Stream& remote) {
  PlainSocket local(local_socket);
  Flow outward(local, remote);
  Flow inward(remote, local);
  bool local_has_closed = false;
  while (!inward.has_ended()) {
    int local_events = 0;
    int remote_events = 0;
    const bool has_sent = outward.Advance(local_events, remote_events);
    if (has_sent && outward.has_ended()) shutdown(remote.fd(), SHUT_WR);
    const bool has_received = inward.Advance(remote_events, local_events);
    if (has_sent || has_received) continue;

    // One that has closed would be ready for ever, and one that waits for nothing may have failed.
    const int local_fd = local_has_closed ? -1 : local.fd();
    const int remote_fd = remote_events == 0 ? -1 : remote.fd();
    std::array<pollfd, 2> ready = {
        {{.fd = local_fd, .events = static_cast<int16_t>(local_events), .revents = 0},
         {.fd = remote_fd, .events = static_cast<int16_t>(remote_events), .revents = 0}}};
    if (poll(ready.data(), ready.size(), local_has_closed ? kLingeringMilliseconds : -1) == 0)
      break;
    local_has_closed |= (ready[0].revents & POLLHUP) != 0;
  }
}

}  // namespace vmm
