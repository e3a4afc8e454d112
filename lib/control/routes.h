// The API's routes, and the configuration file, whose sections are their bodies.
#pragma once

#include <string>
#include <vector>

#include "control/route.h"

namespace kvmcore::control {

// The answer's body is empty for "no content".
absl::StatusOr<Answer> Dispatch(Instance& instance, const ControlRequest& request);

// Whether it ends the run or a save, and so must not wait behind any other.
bool IsUrgent(const ControlRequest& request);

absl::Status ApplyConfigFile(Instance& instance, const std::string& text);

// Each as "GET /drives/{drive_id}".
std::vector<std::string> ListRoutes();

}  // namespace kvmcore::control
