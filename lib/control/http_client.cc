#include "base/status.h"
#include "control/http.h"
#include "control/http_stream.h"

namespace kvmcore::control {

absl::StatusOr<HttpReply> HttpCall(const std::filesystem::path& socket,
                                   const ControlRequest& request) try {
  ASSIGN_OR_RETURN(const Fd connected, ConnectTo(socket));
  asio::io_context context;
  HttpStream stream(context);
  if (const ErrorCode error = Attach(connected, stream)) {
    throw boost::system::system_error(error);
  }

  http::request<http::string_body> message;
  message.method_string(request.method);
  message.target(request.path);
  message.set(http::field::host, "localhost");
  message.set(http::field::content_type, "application/json");
  message.body() = request.body;
  message.content_length(request.body.size());
  // A server may refuse a request before it has taken all of it, and its reply then says why.
  ErrorCode ignored;
  http::write(stream, message, ignored);

  boost::beast::flat_buffer buffer;
  http::response_parser<http::string_body> parser;
  parser.body_limit(16_MiB);
  http::read(stream, buffer, parser);
  return HttpReply{.status = parser.get().result_int(), .body = std::move(parser.get().body())};
} catch (const std::exception& error) {
  return DataLoss("{} gave no answer: {}", Quote(socket.native()), error.what());
}

}  // namespace kvmcore::control
