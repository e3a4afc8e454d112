// A guest's frames for the metadata service, and the bytes of its requests.
#include "devices/metadata/link.h"
#include "fuzz/targets.h"
#include "support/must.h"

namespace kvmcore::fuzz {

uint64_t FuzzMetadata(Input input) {
  const auto link = Must(metadata::Link::Create({.address = "169.254.7.7", .needs_token = false}));
  link->server().ServeFrom([] { return R"({"a": {"b": "c", "d": [1]}})"; });
  uint64_t answers = 0;
  while (!input.empty()) {
    const std::string bytes = input.Bytes(input.Take(2));
    if (!link->Intercept(bytes)) {
      const auto reply = link->server().Answer(bytes);
      Require(!reply ||
              (reply->request_size <= bytes.size() && reply->bytes.starts_with("HTTP/1.")));
    }
    for (const std::string& frame : std::exchange(link->Outgoing(), {})) {
      Require(frame.size() <= 1514);
      ++answers;
    }
  }
  return answers;
}

}  // namespace kvmcore::fuzz
