// AWS's Signature Version 4. libcurl can make one, but Debian 12's signs some paths and queries
// wrongly.
#pragma once

#include <map>

#include "kvmcore/store/object_store.h"

namespace kvmcore::store {

using Fields = std::map<std::string, std::string>;

// These give the one spelling that the signature allows, which is therefore also the one to send.
std::string EncodePath(std::string_view path);
std::string EncodeQuery(const Fields& query);

struct Signable {
  std::string method;
  std::string path;  // These two are encoded.
  std::string query;
  Fields headers;  // With names in lower case, and "host" among them.
  std::string_view body = {};
};

// Returns the request's headers, with those that sign it. See `LoadDigests`.
Fields Sign(const Signable& request, const S3Options& signer,
            std::chrono::system_clock::time_point now);

}  // namespace kvmcore::store
