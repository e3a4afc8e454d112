// The release of Firecracker whose API this is. Clients choose their features by it.
#pragma once

namespace kvmcore::control {

inline constexpr auto kApiVersion = "1.16.1";

}  // namespace kvmcore::control
