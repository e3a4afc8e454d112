// HTTP through libcurl, which is loaded at the first request. It keeps a connection for each
// request that it has had under way at once. Thread-safe.
#pragma once

#include <vector>

#include "base/mutex.h"
#include "store/s3/signature.h"

namespace kvmcore::store {

struct HttpRequest {
  std::string method;
  std::string url;
  Fields headers;
  std::string_view body;
  uint64_t max_answer_size;
};

struct HttpAnswer {
  int status = 0;
  std::string body;
  std::string bucket_region;  // From the header that names it.
};

class HttpClient {
 public:
  explicit HttpClient(std::string certificate_bundle);
  ~HttpClient();

  // The error is an unavailable one if another try might succeed. No redirection is followed.
  absl::StatusOr<HttpAnswer> Send(const HttpRequest& request, const std::stop_token& stop);

 private:
  class Connection;

  const std::string certificate_bundle_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::store
