#include <poll.h>
#include <sys/socket.h>

#include <sstream>

#include "base/await.h"
#include "base/status.h"
#include "control/http.h"
#include "control/http_stream.h"

namespace kvmcore::control {
namespace {

// A stream for Beast to read from, which keeps the descriptors that come with the bytes.
class DescriptorReader {
 public:
  DescriptorReader(const Fd& socket, int stopped, std::vector<Fd>& received)
      : socket_(socket), stopped_(stopped), received_(received) {}

  template <typename Buffers>
  size_t read_some(const Buffers& buffers, ErrorCode& error) {  // NOLINT(*-identifier-naming)
    const asio::mutable_buffer room = *asio::buffer_sequence_begin(buffers);
    const ssize_t count = Receive({.iov_base = room.data(), .iov_len = room.size()});
    error = count < 0 ? ErrorCode(errno, boost::system::system_category()) : ErrorCode();
    if (count == 0) error = asio::error::eof;
    return std::max<ssize_t>(count, 0);
  }

  // Beast asks for this form, but never calls it.
  template <typename Buffers>
  size_t read_some(const Buffers& buffers);  // NOLINT(*-identifier-naming)

 private:
  ssize_t Receive(iovec room) {
    std::array<pollfd, 1> ready = {{{socket_.get(), POLLIN, 0}}};
    if (!AwaitGuest(ready, std::chrono::steady_clock::time_point::max(), stopped_).ok()) return 0;
    return ReceiveWithDescriptors(socket_.get(), room, kDescriptorsInALot, received_);
  }

  const Fd& socket_;
  int stopped_;
  std::vector<Fd>& received_;
};

}  // namespace

absl::StatusOr<HttpReply> HttpCall(const std::filesystem::path& socket,
                                   const ControlRequest& request, int stopped) try {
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
  if (request.descriptor) {
    const std::string text = (std::ostringstream() << message).str();
    RETURN_IF_ERROR(SendWithDescriptors(connected, Quote(socket.native()), text,
                                        std::array{request.descriptor->get()}));
    *request.descriptor = Fd();  // Our copy would keep it open if the server died.
  } else {
    // A server may refuse a request before it has taken all of it, and its reply then says why.
    ErrorCode ignored;
    http::write(stream, message, ignored);
  }

  boost::beast::flat_buffer buffer;
  const auto descriptors = std::make_shared<std::vector<Fd>>();
  DescriptorReader reader(connected, stopped, *descriptors);
  while (true) {
    http::response_parser<http::string_body> parser;
    parser.body_limit(16_MiB);
    http::read(reader, buffer, parser);
    if (parser.get().result() == http::status::processing) continue;
    return HttpReply{.status = parser.get().result_int(),
                     .body = std::move(parser.get().body()),
                     .descriptors = descriptors};
  }
} catch (const std::exception& error) {
  return DataLoss("{} gave no answer: {}", Quote(socket.native()), error.what());
}

}  // namespace kvmcore::control
