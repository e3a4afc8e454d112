// Firecracker's rate limiters, in requests and in answers.
#pragma once

#include "control/fields.h"
#include "kvmcore/devices/config.h"

namespace kvmcore::control {

// These leave their errors in `parent`. A bucket that is not given stays as it was in `former`.
TokenBucket ReadBucket(Fields& parent, const char* key, const TokenBucket& former = {});
RateLimit ReadRateLimit(Fields& parent, const char* key, const RateLimit& former = {});

// Null for none.
nlohmann::json RateLimitJson(const RateLimit& limit);

}  // namespace kvmcore::control
