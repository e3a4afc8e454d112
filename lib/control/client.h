// The client's end of the API, beside what is public. These wait for an answer, but not once
// `stopped` is readable. That may be negative.
#pragma once

#include "kvmcore/control/control.h"

namespace kvmcore::control {

// As `CallControl`.
absl::StatusOr<std::string> CallUnlessStopped(const std::filesystem::path& socket,
                                              const ControlRequest& request, int stopped);

// As `DialVsock`, for the agent's port.
absl::StatusOr<Fd> DialAgentThrough(const std::filesystem::path& socket, int stopped = -1);

}  // namespace kvmcore::control
