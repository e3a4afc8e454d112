#include "control/http.h"

#include <sys/socket.h>

#include <list>
#include <optional>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/mailbox.h"
#include "base/poll_set.h"
#include "base/thread.h"
#include "base/worker_pool.h"

namespace kvmcore::control {
namespace {

namespace http = boost::beast::http;

// One end of a connection, which reads requests or else replies.
template <bool kReadsRequests>
class Stream {
 public:
  using Parser = http::parser<kReadsRequests, http::string_body>;

  Stream(Fd socket, uint64_t max_body_size)
      : socket_(std::move(socket)), max_body_size_(max_body_size) {}

  int fd() const { return socket_.get(); }
  bool sending() const { return !output_.empty(); }

  // These two do what they can without waiting, and return whether the peer is still there.
  bool Receive() {
    std::array<char, 16384> buffer;
    const ssize_t count = recv(fd(), buffer.data(), buffer.size(), 0);
    input_.append(buffer.data(), std::max<ssize_t>(count, 0));
    return count > 0 || (count < 0 && errno == EAGAIN);
  }
  bool Send(std::string_view more = {}) {
    output_ += more;
    const ssize_t count = send(fd(), output_.data(), output_.size(), MSG_NOSIGNAL);
    output_.erase(0, std::max<ssize_t>(count, 0));
    return count >= 0 || errno == EAGAIN;
  }

  // The next message, if all of it has come.
  absl::StatusOr<std::optional<typename Parser::value_type>> Next() {
    if (!parser_) {
      parser_ = std::make_unique<Parser>();
      parser_->header_limit(HttpServer::kMaxHeaderSize);
      parser_->body_limit(max_body_size_);
    }
    for (boost::beast::error_code error; !parser_->is_done();) {
      const bool had_header = parser_->is_header_done();
      if (input_.empty()) return std::nullopt;
      input_.erase(0, parser_->put(boost::asio::buffer(input_), error));
      // The parser itself sets no limit on a chunk's extensions or trailer.
      if (error == http::error::need_more && input_.size() <= HttpServer::kMaxHeaderSize)
        return std::nullopt;
      if (error == http::error::body_limit)
        return OutOfRange("the body is over the limit of {} bytes", max_body_size_);
      if (error) return InvalidArgument("this is not HTTP as we read it: {}", error.message());
      if (!had_header &&
          boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
        Send("HTTP/1.1 100 Continue\r\n\r\n");
      }
    }
    auto message = parser_->release();
    parser_.reset();
    return message;
  }

 private:
  const Fd socket_;
  const uint64_t max_body_size_;
  std::string input_;
  std::string output_;
  std::unique_ptr<Parser> parser_;
};

std::string WithBody(const std::string& start, const std::string& body) {
  return fmt::format("{}Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}", start,
                     body.size(), body);
}

std::string Format(const HttpReply& reply, bool keep_alive) {
  const std::string start =
      fmt::format("HTTP/1.1 {} {}\r\nConnection: {}\r\n", reply.status,
                  std::string(http::obsolete_reason(http::int_to_status(reply.status))),
                  keep_alive ? "keep-alive" : "close");
  return reply.body.empty() ? start + "\r\n" : WithBody(start, reply.body);
}

class Server final : public HttpServer {
 public:
  Server(const UnixListener& listener, uint32_t max_body_size, Handler handler, IsUrgent is_urgent)
      : listener_(listener),
        max_body_size_(max_body_size),
        handler_(std::move(handler)),
        is_urgent_(std::move(is_urgent)) {}
  ~Server() override {
    if (thread_.joinable()) mailbox_.Post([this] { closing_ = true; });
  }

  absl::Status Start() {
    RETURN_IF_ERROR(mailbox_.status());
    ASSIGN_OR_RETURN(thread_, StartThread("api", [this] { Run(); }));
    return absl::OkStatus();
  }

 private:
  struct Client : Stream<true> {
    using Stream::Stream;
    bool busy = false;     // Its request is with a handler.
    bool leaving = false;  // Once it has its answer.
    bool gone = false;
    uint64_t last_heard = 0;
  };

  void Run() {
    PollSet poller;
    while (!closing_ || std::ranges::any_of(clients_, &Client::busy)) {
      for (Client& client : clients_) {
        if (client.busy || closing_) continue;
        poller.Add(client.fd(), client.sending() ? POLLOUT : POLLIN, [this, &client](int) {
          client.last_heard = ++clock_;
          client.gone |= !(client.sending() ? client.Send() : client.Receive());
          Advance(client);
        });
      }
      poller.Add(mailbox_.fd(), POLLIN, [this](int) { mailbox_.Drain(); });
      if (closing_ || std::exchange(cannot_accept_, false)) {
        poller.WakeWithin(std::chrono::milliseconds(100));
      } else {
        poller.Add(listener_.fd(), POLLIN, [this](int) { Accept(); });
      }
      poller.Wait();
      clients_.remove_if([](const Client& client) {
        return !client.busy && (client.gone || (client.leaving && !client.sending()));
      });
    }
  }

  void Accept() {
    if (clients_.size() >= kMaxClients) {
      Client& quietest = *std::ranges::min_element(clients_, {}, [](const Client& client) {
        return std::pair(client.busy, client.last_heard);
      });
      cannot_accept_ = quietest.busy;
      if (cannot_accept_) return;
      quietest.gone = true;
    }
    Fd socket = listener_.Accept();
    cannot_accept_ = !socket;
    if (socket) clients_.emplace_back(std::move(socket), max_body_size_).last_heard = ++clock_;
  }

  void Advance(Client& client) {
    if (client.gone || client.leaving || client.sending() || closing_) return;
    auto next = client.Next();
    if (!next.ok()) {
      Answer(client, handler_(next.status()), false);
      return;
    }
    auto& message = *next;
    if (!message) return;
    const ControlRequest request = {std::string(message->method_string()),
                                    std::string(message->target()), std::move(message->body())};
    const auto work = [this, &client, request, keep_alive = message->keep_alive()] {
      mailbox_.Post([this, &client, keep_alive, reply = handler_(request)] {
        Answer(client, reply, keep_alive);
      });
    };
    client.busy = true;
    const absl::Status started = WorkersFor(request).Run({work, [] {}});
    if (!started.ok()) Answer(client, handler_(started), false);
  }

  WorkerPool& WorkersFor(const ControlRequest& request) {
    if (is_urgent_ && is_urgent_(request)) return urgent_;
    return request.method == "GET" ? readers_ : writer_;
  }

  void Answer(Client& client, const HttpReply& reply, bool keep_alive) {
    client.busy = false;
    client.leaving = !keep_alive;
    client.gone |= !client.Send(Format(reply, keep_alive));
    Advance(client);
  }

  const UnixListener& listener_;
  const uint32_t max_body_size_;
  const Handler handler_;
  const IsUrgent is_urgent_;
  Mailbox mailbox_;
  std::list<Client> clients_;
  uint64_t clock_ = 0;
  bool cannot_accept_ = false;
  bool closing_ = false;
  WorkerPool readers_{4};
  WorkerPool writer_{1};
  WorkerPool urgent_{1};
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const UnixListener& listener,
                                                              uint32_t max_body_size,
                                                              Handler handler, IsUrgent is_urgent) {
  auto server =
      std::make_unique<Server>(listener, max_body_size, std::move(handler), std::move(is_urgent));
  RETURN_IF_ERROR(server->Start());
  return server;
}

absl::StatusOr<HttpReply> HttpCall(const std::filesystem::path& socket,
                                   const ControlRequest& request) {
  ASSIGN_OR_RETURN(Fd connected, ConnectTo(socket));
  Stream<false> stream(std::move(connected), 16_MiB);
  stream.Send(
      WithBody(fmt::format("{} {} HTTP/1.1\r\nHost: localhost\r\n", request.method, request.path),
               request.body));
  for (bool open = true; open;) {
    pollfd ready = {stream.fd(), static_cast<int16_t>(POLLIN | (stream.sending() ? POLLOUT : 0)),
                    0};
    poll(&ready, 1, -1);
    if (stream.sending()) stream.Send();
    open = stream.Receive();
    ASSIGN_OR_RETURN(auto reply, stream.Next());
    if (reply) return HttpReply{reply->result_int(), std::move(reply->body())};
  }
  return DataLoss("{} closed without an answer", Quote(socket.native()));
}

}  // namespace kvmcore::control
