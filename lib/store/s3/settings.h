// Where an S3 service is and who we are to it, found as the AWS command line finds them. No
// metadata address is ever asked.
#pragma once

#include "kvmcore/store/object_store.h"

namespace kvmcore::store {

// Fills in what is empty. The endpoint stays so for Amazon's own, and the keys for no credentials.
absl::StatusOr<S3Options> CompleteS3Options(S3Options options);

// Only those can be renewed while we run.
bool TakesKeysFromAFile(const S3Options& given);

// The file of certificates to trust, or empty for the system's.
std::string CertificateBundle();

}  // namespace kvmcore::store
