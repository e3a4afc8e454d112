// Frames over a stream socket. One thread may send while another receives.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "kvmcore/base/fd.h"
#include "sandbox/wire/fields.h"

namespace kvmcore::wire {

struct Frame {
  Fields fields() const { return Fields(body); }

  Kind kind;
  std::string_view body;  // It lasts until the next is received.
};

class Line {
 public:
  // Returns once the socket has those events of poll(2), or throws to give up.
  using Waiter = std::function<void(int socket, int16_t events)>;

  explicit Line(Fd socket, Waiter wait = WaitForEver);

  int fd() const { return socket_.get(); }

  void Send(Kind kind, std::string_view body = {});
  void Send(Kind kind, const Fields& fields) { Send(kind, fields.bytes()); }
  Frame Receive();

  // These three never wait. What the socket has no room for is queued.
  void Queue(Kind kind, std::string_view body = {});
  void Flush();
  std::optional<Frame> TryToReceive();

  bool has_queued() const { return !queued_.empty(); }

 private:
  struct Header {
    Kind kind;
    uint32_t size;
  };

  static void WaitForEver(int socket, int16_t events);
  size_t SendSome(std::string_view first, std::string_view second) const;
  // Whether `size` bytes have come.
  bool Fill(char* place, size_t size, size_t& filled) const;

  Fd socket_;
  Waiter wait_;
  std::string queued_;

  std::array<char, sizeof(Header)> header_ = {};
  size_t header_filled_ = 0;
  std::string body_;
  size_t body_filled_ = 0;
};

}  // namespace kvmcore::wire
