// What S3's answers mean. They are untrusted.
#pragma once

#include "store/s3/http_client.h"

namespace kvmcore::store {

struct S3Error {
  static S3Error In(const HttpAnswer& answer);

  // An unavailable error for those that S3's documentation says to retry.
  absl::Status AsStatus() const;
  bool is_of_old_credentials() const;

  int status = 0;
  std::string code;
  std::string message;
};

struct ListingPage {
  static absl::StatusOr<ListingPage> Parse(const std::string& xml);

  std::vector<ObjectInfo> objects;
  std::string next_token;  // Empty on the last.
};

}  // namespace kvmcore::store
