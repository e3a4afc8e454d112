// The API's routes, and the configuration file, whose sections are their bodies.
#pragma once

#include <string>
#include <vector>

#include "control/instance.h"

namespace kvmcore::control {

// Returns the answer's body, which is empty for "no content".
absl::StatusOr<std::string> Dispatch(Instance& instance, const ControlRequest& request);

// Whether it ends the run, and so must not wait behind any other.
bool IsStop(const ControlRequest& request);

absl::Status ApplyConfigFile(Instance& instance, const std::string& text);

// Each as "GET /drives/{drive_id}".
std::vector<std::string> ListRoutes();

}  // namespace kvmcore::control
