// The HTTP side of a `MetadataService`, which follows EC2's as Firecracker's does. For the card's
// thread.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "devices/count.h"
#include "kvmcore/devices/config.h"

namespace kvmcore::metadata {

inline constexpr size_t kMaxRequestSize = 8192;

class Server {
 public:
  using Clock = std::chrono::steady_clock;

  struct Reply {
    std::string bytes;
    size_t request_size;
    bool closes;  // The connection ends after it.
  };

  explicit Server(MetadataService config) : config_(std::move(config)) {}

  void ServeFrom(std::function<std::string()> json) { json_ = std::move(json); }

  // Answers the request with which `received` begins. Nothing while that is not whole.
  std::optional<Reply> Answer(std::string_view received, Clock::time_point now = Clock::now());

  Counts counts() const;  // From any thread.

 private:
  struct Request;
  struct Response;

  Response Get(const Request& request, Clock::time_point now);
  Response IssueToken(const Request& request, Clock::time_point now);
  Response LookUp(const std::string& path, bool as_json) const;

  const MetadataService config_;
  std::function<std::string()> json_;
  std::map<std::string, Clock::time_point> tokens_;  // With the end of each.
  Count without_a_token_;
  Count with_a_bad_token_;
};

}  // namespace kvmcore::metadata
