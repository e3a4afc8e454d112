// Carries messages over a connected stream socket, and notices when the other end is gone.
//
// An unavailable error means that the connection is lost, an aborted one that the other end has
// given up, and a data-loss one that it has broken the protocol. Any thread may send, and one at a
// time may receive.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "base/bits.h"
#include "base/iovecs.h"
#include "kvmcore/base/fd.h"
#include "migration/protocol.h"

namespace kvmcore::migration {

using Clock = std::chrono::steady_clock;

struct Message {
  Kind kind;
  uint32_t size;  // Of its body, which must be read before the next message.
};

inline absl::Status CheckPatience(std::chrono::milliseconds patience) {
  if (patience >= std::chrono::milliseconds(100) && patience <= std::chrono::hours(24)) {
    return absl::OkStatus();
  }
  return InvalidArgument("a migration's patience is from 100 ms to a day");
}

class Channel {
 public:
  struct Options {
    std::string peer;  // What errors call it.
    std::chrono::milliseconds patience;
    std::function<absl::Status()> go_on;  // It is asked during each wait, and its error ends that.
  };

  static absl::StatusOr<std::shared_ptr<Channel>> Open(Fd socket, Options options);

  absl::Status Send(Kind kind, std::span<const std::byte> body = {});
  absl::Status SendParts(Kind kind, std::span<const iovec> body);
  // Says why we give up, if that can be done at once.
  void SendFailure(const absl::Status& why);

  // Beats keep it waiting, but not past `deadline`.
  absl::StatusOr<Message> Receive(Clock::time_point deadline = Clock::time_point::max());
  absl::Status Read(std::span<const iovec> buffers);
  absl::StatusOr<std::string> ReadBody(const Message& message);
  template <typename Body>
  absl::StatusOr<Body> ReadBodyAs(const Message& message) {
    Body body;
    if (message.size != sizeof(body)) return Unexpected(message);
    RETURN_IF_ERROR(Read(BufferOf(WritableBytesOf(body))));
    return body;
  }
  // The body of the next message, which must be of that kind.
  absl::StatusOr<std::string> Expect(Kind kind,
                                     Clock::time_point deadline = Clock::time_point::max());
  // For while the other end has nothing to say unless it fails. It does not wait.
  absl::Status CheckForFailure();

  absl::Status Unexpected(const Message& message) const;
  // When an answer that takes the other end no work is overdue.
  Clock::time_point Soon() const { return Clock::now() + options_.patience; }

 private:
  Channel(Fd socket, Options options) : socket_(std::move(socket)), options_(std::move(options)) {}

  void Beat(const std::stop_token& stop);
  absl::Status Transfer(int16_t direction, std::span<const iovec> buffers);
  absl::Status AwaitSocket(int16_t direction) const;
  absl::StatusOr<Message> ReceiveRestOf(Kind kind);

  const Fd socket_;
  const Options options_;
  std::mutex sending_;
  bool is_mid_message_ = false;  // Under `sending_`. Nothing can follow a message that was cut.
  std::jthread beater_;
};

}  // namespace kvmcore::migration
