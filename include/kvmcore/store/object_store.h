// A place that keeps bytes under names, for a `SnapshotStore` to keep snapshots in. Open an S3
// bucket or a directory, or implement the class. Thread-safe.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace kvmcore {

struct ObjectInfo {
  std::string key;
  std::chrono::system_clock::time_point modified;  // By the store's own clock.
};

// A key is a folder, a slash and a name. What one call has changed, every later call must see.
//
// Each call is one attempt. An unavailable error has it made again, and any other is final. A slow
// `Get` is also repeated while it runs. A call should return soon once `stop` is requested.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  // For messages. It must differ between any two stores that share a cache.
  virtual std::string location() const = 0;

  // Returns fewer bytes than `size` only if the object ends first. Not-found if there is none.
  virtual absl::StatusOr<std::string> Get(const std::string& key, uint64_t offset, uint64_t size,
                                          const std::stop_token& stop) = 0;
  // The object appears whole or not at all, in the place of any that has this key.
  virtual absl::Status Put(const std::string& key, std::string_view bytes,
                           const std::stop_token& stop) = 0;
  // All objects of a folder, which ends in its slash, in any order.
  virtual absl::StatusOr<std::vector<ObjectInfo>> List(const std::string& folder,
                                                       const std::stop_token& stop) = 0;
  // It is no error if there is none.
  virtual absl::Status Delete(const std::string& key, const std::stop_token& stop) = 0;
};

// What is left empty comes from the AWS_* variables, and then from the files in ~/.aws.
struct S3Options {
  std::string endpoint = {};  // Such as "http://127.0.0.1:9000".
  std::string region = {};
  std::string access_key_id = {};
  std::string secret_access_key = {};
  std::string session_token = {};
};

// Takes "s3://BUCKET/PREFIX" or "file:///DIRECTORY". It makes no request yet.
absl::StatusOr<std::shared_ptr<ObjectStore>> OpenObjectStore(std::string_view url,
                                                             const S3Options& s3 = {});

}  // namespace kvmcore
