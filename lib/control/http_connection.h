// One client of the HTTP server. It reads a request, waits for the reply, writes that, and begins
// again. For the server's thread.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "control/http.h"
#include "control/http_stream.h"

namespace kvmcore::control {

class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  using Clock = std::chrono::steady_clock;
  // Hears of each request, or of why it cannot be read, and sees to it that `Reply` is called.
  using OnRequest =
      std::function<void(std::shared_ptr<HttpConnection>, absl::StatusOr<ControlRequest>)>;

  HttpConnection(asio::io_context& context, uint32_t max_body_size, OnRequest on_request)
      : stream_(context), max_body_size_(max_body_size), on_request_(std::move(on_request)) {}

  void Start(const Fd& socket);
  void Reply(const HttpReply& reply);
  // What of a reply did not fit in the socket at once is lost.
  void Close();

  bool is_open() const { return stream_.is_open(); }
  bool awaits_reply() const { return awaits_reply_; }
  Clock::time_point last_heard() const { return last_heard_; }

 private:
  // The completion handler that goes on with `step`, and keeps this alive until then.
  std::function<void(ErrorCode, size_t)> Then(void (HttpConnection::*step)());

  // The steps, in order.
  void AwaitRequest();
  void ReadHeader();
  void InviteBody();
  void ReadBody();
  void HandOverRequest();
  void GoOnOrClose();

  absl::Status SendDescriptors(std::span<const Fd> descriptors);
  void OnError(const ErrorCode& error);

  HttpStream stream_;
  const uint32_t max_body_size_;
  const OnRequest on_request_;
  // The parser sets no limit of its own on a chunk's extensions or trailer, but this does.
  boost::beast::flat_buffer input_{HttpServer::kMaxHeaderSize};
  std::unique_ptr<http::request_parser<http::string_body>> parser_;  // A new one for each request.
  std::vector<Fd> descriptors_;                                      // That came with the request.
  http::response<http::string_body> response_;
  Clock::time_point last_heard_ = Clock::now();
  bool awaits_reply_ = false;
  bool keep_alive_ = false;
};

}  // namespace kvmcore::control
