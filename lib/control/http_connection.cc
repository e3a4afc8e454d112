#include "control/http_connection.h"

#include "base/file.h"
#include "base/status.h"

namespace kvmcore::control {
namespace {

// Whether the client sent something that we cannot read, and did not merely go away.
bool IsBadRequest(const ErrorCode& error) {
  const bool is_the_parsers = error.category() == ErrorCode(http::error::bad_method).category();
  return is_the_parsers && error != http::error::end_of_stream &&
         error != http::error::partial_message;
}

}  // namespace

void HttpConnection::Start(const Fd& socket) {
  const ErrorCode error = Attach(socket, stream_);
  if (!error) AwaitRequest();
}

std::function<void(ErrorCode, size_t)> HttpConnection::Then(void (HttpConnection::*step)()) {
  return [self = shared_from_this(), step](const ErrorCode& error, size_t /*bytes*/) {
    if (!self->is_open()) return;
    self->last_heard_ = Clock::now();
    if (error) {
      self->OnError(error);
    } else {
      std::invoke(step, *self);
    }
  };
}

// Asio would drop a descriptor that comes with the request's first bytes, so we read those.
void HttpConnection::AwaitRequest() {
  descriptors_.clear();
  if (input_.size() == 0) {
    const asio::mutable_buffer room = input_.prepare(input_.max_size());
    const ssize_t count =
        ReceiveWithDescriptors(stream_.native_handle(),
                               {.iov_base = room.data(), .iov_len = room.size()}, 1, descriptors_);
    if (count < 0 && errno == EAGAIN) {
      const auto again = Then(&HttpConnection::AwaitRequest);
      stream_.async_wait(HttpStream::wait_read,
                         [again](const ErrorCode& error) { again(error, 0); });
      return;
    }
    input_.commit(std::max<ssize_t>(count, 0));
  }
  ReadHeader();
}

void HttpConnection::ReadHeader() {
  parser_ = std::make_unique<http::request_parser<http::string_body>>();
  parser_->header_limit(HttpServer::kMaxHeaderSize);
  parser_->body_limit(max_body_size_);
  http::async_read_header(stream_, input_, *parser_, Then(&HttpConnection::InviteBody));
}

// curl, for one, holds a large body back until it is asked for.
void HttpConnection::InviteBody() {
  if (!boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
    ReadBody();
    return;
  }
  response_ = {};
  response_.result(http::status::continue_);
  http::async_write(stream_, response_, Then(&HttpConnection::ReadBody));
}

// A piece at a time, so that a client that is still sending does not count as silent.
void HttpConnection::ReadBody() {
  if (parser_->is_done()) {
    HandOverRequest();
  } else {
    http::async_read_some(stream_, input_, *parser_, Then(&HttpConnection::ReadBody));
  }
}

void HttpConnection::HandOverRequest() {
  http::request<http::string_body> message = parser_->release();
  keep_alive_ = message.keep_alive();
  awaits_reply_ = true;
  ControlRequest request = {.method = std::string(message.method_string()),
                            .path = std::string(message.target()),
                            .body = std::move(message.body())};
  if (!descriptors_.empty()) request.descriptor = std::make_shared<Fd>(std::move(descriptors_[0]));
  on_request_(shared_from_this(), std::move(request));
}

void HttpConnection::OnError(const ErrorCode& error) {
  if (!IsBadRequest(error)) {
    Close();
    return;
  }
  keep_alive_ = false;
  awaits_reply_ = true;
  const absl::Status why =
      error == http::error::body_limit
          ? OutOfRange("the body is over the limit of {} bytes", max_body_size_)
          : InvalidArgument("this is not HTTP as we read it: {}", error.message());
  on_request_(shared_from_this(), why);
}

absl::Status HttpConnection::SendDescriptors(std::span<const Fd> descriptors) {
  ASSIGN_OR_RETURN(const Fd socket, DuplicateOf(stream_.native_handle(), "a client's socket"));
  while (!descriptors.empty()) {
    std::vector<int> lot(std::min(descriptors.size(), kDescriptorsInALot));
    std::ranges::transform(descriptors.first(lot.size()), lot.begin(), &Fd::get);
    RETURN_IF_ERROR(
        SendWithDescriptors(socket, "a client", "HTTP/1.1 102 Processing\r\n\r\n", lot));
    descriptors = descriptors.subspan(lot.size());
  }
  return absl::OkStatus();
}

void HttpConnection::Reply(const HttpReply& reply) {
  awaits_reply_ = false;
  if (reply.descriptors && !SendDescriptors(*reply.descriptors).ok()) {
    Close();
    return;
  }
  response_ = {};
  response_.result(reply.status);
  response_.set(http::field::connection, keep_alive_ ? "keep-alive" : "close");
  if (!reply.body.empty()) {
    response_.set(http::field::content_type, "application/json");
    response_.content_length(reply.body.size());
    response_.body() = reply.body;
  }
  http::async_write(stream_, response_, Then(&HttpConnection::GoOnOrClose));
}

void HttpConnection::GoOnOrClose() {
  if (keep_alive_) {
    AwaitRequest();
  } else {
    Close();
  }
}

void HttpConnection::Close() {
  ErrorCode ignored;
  std::ignore = stream_.close(ignored);
}

}  // namespace kvmcore::control
