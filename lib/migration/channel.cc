#include "migration/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/thread.h"

namespace kvmcore::migration {
namespace {

constexpr int kSendFlags = MSG_DONTWAIT | MSG_NOSIGNAL;
constexpr std::chrono::milliseconds kLongestBetweenBeats(250);
constexpr int kMillisecondsBetweenQuestions = 20;
constexpr size_t kMaxFailureSize = 2048;

using Prefix = std::array<std::byte, sizeof(Kind) + sizeof(uint32_t)>;

Prefix PrefixOf(Kind kind, size_t size) {
  Prefix prefix = {static_cast<std::byte>(kind)};
  StoreLittleEndian(size, std::span(prefix).subspan(sizeof(kind)));
  return prefix;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Channel>> Channel::Open(Fd socket, Options options) {
  struct stat info{};
  if (fstat(socket.get(), &info) != 0 || !S_ISSOCK(info.st_mode)) {
    return InvalidArgument("a migration needs a connected stream socket");
  }
  std::shared_ptr<Channel> channel(new Channel(std::move(socket), std::move(options)));
  ASSIGN_OR_RETURN(channel->beater_,
                   StartStoppableThread("beat", std::bind_front(&Channel::Beat, channel.get())));
  return channel;
}

// A beat that finds a message under way, or no room, is not needed.
void Channel::Beat(const std::stop_token& stop) {
  const auto interval = std::min(kLongestBetweenBeats, options_.patience / 4);
  while (SleepUnlessStopped(interval, stop)) {
    const std::unique_lock lock(sending_, std::try_to_lock);
    constexpr Kind kBeat = Kind::kBeat;
    if (lock && !is_mid_message_) send(socket_.get(), &kBeat, sizeof(kBeat), kSendFlags);
  }
}

absl::Status Channel::AwaitSocket(int16_t direction) const {
  const Clock::time_point deadline = Soon();
  pollfd ready = {.fd = socket_.get(), .events = direction, .revents = 0};
  do {
    RETURN_IF_ERROR(options_.go_on());
    if (poll(&ready, 1, kMillisecondsBetweenQuestions) > 0) return absl::OkStatus();
  } while (Clock::now() < deadline);
  return Unavailable("{} has not responded for {} ms", options_.peer, options_.patience.count());
}

absl::Status Channel::Transfer(int16_t direction, std::span<const iovec> buffers) {
  const uint64_t size = TotalSize(buffers);
  for (uint64_t done = 0; done < size;) {
    Iovecs rest = Slice(buffers, done, size - done);
    msghdr header{};
    header.msg_iov = rest.data();
    header.msg_iovlen = rest.size();
    const ssize_t count = direction == POLLOUT ? sendmsg(socket_.get(), &header, kSendFlags)
                                               : recvmsg(socket_.get(), &header, MSG_DONTWAIT);
    if (count > 0) {
      done += count;
    } else if (count == 0) {
      return Unavailable("{} has closed the connection", options_.peer);
    } else if (errno == EAGAIN || errno == EINTR) {
      RETURN_IF_ERROR(AwaitSocket(direction));
    } else {
      return absl::UnavailableError(
          ErrnoError("the connection to {} is lost", options_.peer).message());
    }
  }
  return absl::OkStatus();
}

absl::Status Channel::Send(Kind kind, std::span<const std::byte> body) {
  return SendParts(kind, BufferOf({const_cast<std::byte*>(body.data()), body.size()}));
}

absl::Status Channel::SendParts(Kind kind, std::span<const iovec> body) {
  Prefix prefix = PrefixOf(kind, TotalSize(body));
  Iovecs buffers = BufferOf(prefix);
  buffers.insert(buffers.end(), body.begin(), body.end());

  const std::scoped_lock lock(sending_);
  if (std::exchange(is_mid_message_, true)) {
    return Unavailable("the connection to {} is lost", options_.peer);
  }
  RETURN_IF_ERROR(Transfer(POLLOUT, buffers));
  is_mid_message_ = false;
  return absl::OkStatus();
}

void Channel::SendFailure(const absl::Status& why) {
  const std::string text(why.message().substr(0, kMaxFailureSize));
  const std::string message = StringOf(PrefixOf(Kind::kFailure, text.size())) + text;
  const std::scoped_lock lock(sending_);
  if (std::exchange(is_mid_message_, true)) return;
  send(socket_.get(), message.data(), message.size(), kSendFlags);
}

absl::Status Channel::Read(std::span<const iovec> buffers) { return Transfer(POLLIN, buffers); }

absl::StatusOr<Message> Channel::Receive(Clock::time_point deadline) {
  Kind kind = Kind::kBeat;
  while (kind == Kind::kBeat) {
    RETURN_IF_ERROR(options_.go_on());
    if (Clock::now() > deadline) {
      return Unavailable("{} has not answered in {} ms", options_.peer, options_.patience.count());
    }
    RETURN_IF_ERROR(Read(BufferOf(WritableBytesOf(kind))));
  }
  return ReceiveRestOf(kind);
}

absl::StatusOr<Message> Channel::ReceiveRestOf(Kind kind) {
  Message message = {.kind = kind, .size = 0};
  RETURN_IF_ERROR(Read(BufferOf(WritableBytesOf(message.size))));
  if (message.size > kMaxBodySize) return Unexpected(message);
  if (kind != Kind::kFailure) return message;

  if (message.size > kMaxFailureSize) return Unexpected(message);
  ASSIGN_OR_RETURN(std::string why, ReadBody(message));
  std::ranges::replace_if(why, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return absl::AbortedError(fmt::format("{} says: {}", options_.peer, why));
}

absl::StatusOr<std::string> Channel::ReadBody(const Message& message) {
  std::string body(message.size, '\0');
  RETURN_IF_ERROR(Read(BufferOf(std::as_writable_bytes(std::span(body)))));
  return body;
}

absl::StatusOr<std::string> Channel::Expect(Kind kind, Clock::time_point deadline) {
  ASSIGN_OR_RETURN(const Message message, Receive(deadline));
  if (message.kind != kind) return Unexpected(message);
  return ReadBody(message);
}

absl::Status Channel::CheckForFailure() {
  Kind kind = Kind::kBeat;
  while (recv(socket_.get(), &kind, sizeof(kind), MSG_DONTWAIT) > 0) {
    RETURN_IF_ERROR(options_.go_on());
    if (kind == Kind::kBeat) continue;
    ASSIGN_OR_RETURN(const Message message, ReceiveRestOf(kind));
    return Unexpected(message);
  }
  return absl::OkStatus();
}

absl::Status Channel::Unexpected(const Message& message) const {
  return DataLoss("{} has sent a message that does not belong there (kind {}, {} bytes)",
                  options_.peer, static_cast<int>(message.kind), message.size);
}

}  // namespace kvmcore::migration
