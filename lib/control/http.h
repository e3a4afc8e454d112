// HTTP/1.1 on a Unix socket, with JSON bodies.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/unix_socket.h"
#include "confine/needs.h"
#include "kvmcore/control/control.h"

namespace kvmcore::control {

struct HttpReply {
  unsigned status;
  std::string body = {};
  // They travel ahead of the reply, each lot attached to an interim response.
  std::shared_ptr<std::vector<Fd>> descriptors = nullptr;
};

// Linux takes no more than 253 in one message.
inline constexpr size_t kDescriptorsInALot = 250;

// One thread does every client's I/O and never waits for any. Requests other than GET are handled
// one at a time, and GETs and urgent ones beside them.
class HttpServer {
 public:
  // With this many, a new client takes the place of the one that has been silent longest.
  static constexpr size_t kMaxClients = 256;
  static constexpr uint32_t kMaxHeaderSize = 8192;

  // A request that cannot be read arrives as an error, and its connection is then closed.
  using Handler = std::function<HttpReply(const absl::StatusOr<ControlRequest>&)>;
  using IsUrgent = std::function<bool(const ControlRequest&)>;

  static void Declare(confine::Needs& needs);

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const UnixListener& listener,
                                                           uint32_t max_body_size, Handler handler,
                                                           IsUrgent is_urgent = {});
  // Answers the requests under way.
  virtual ~HttpServer() = default;
};

// The client's end. It waits for the reply, but not once `stopped` is readable.
absl::StatusOr<HttpReply> HttpCall(const std::filesystem::path& socket,
                                   const ControlRequest& request, int stopped = -1);

}  // namespace kvmcore::control
