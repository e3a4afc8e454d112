// The types of Asio and Beast that both ends of an HTTP connection use.
#pragma once

#include <fcntl.h>

#include <utility>  // Boost 1.74 needs it, and forgets to include it.

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "kvmcore/base/fd.h"

namespace kvmcore::control {

namespace asio = boost::asio;
namespace http = boost::beast::http;

using ErrorCode = boost::system::error_code;
using HttpStream =
    asio::basic_stream_socket<asio::local::stream_protocol, asio::io_context::executor_type>;

// Gives `stream` a descriptor of its own for a connected socket.
inline ErrorCode Attach(const Fd& socket, HttpStream& stream) {
  const int copy = fcntl(socket.get(), F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return {errno, boost::system::system_category()};
  ErrorCode error;
  if (stream.assign(asio::local::stream_protocol(), copy, error)) close(copy);
  return error;
}

}  // namespace kvmcore::control
