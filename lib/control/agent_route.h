// The route by which `vmm exec` and `vmm cp` reach a guest's agent.
#pragma once

#include "control/route.h"

namespace kvmcore::control {

// As `DialVsock`, for a guest that has an agent and can answer.
absl::StatusOr<Fd> DialAgentOf(Machine& machine);

// The answer has a socket as from `DialVsock`, so a guest that is slow holds up no other request.
absl::StatusOr<Answer> DialAgent(Instance& instance, Fields& body);

}  // namespace kvmcore::control
