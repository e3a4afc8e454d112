// The handlers of the routes that describe the instance, or act on it. Those that the table allows
// only after the start count on there being a machine.
#pragma once

#include <string>

#include "control/instance.h"

namespace kvmcore::control {

absl::Status PutLogger(Instance& instance, Fields& body);
absl::Status PutMetrics(Instance& instance, Fields& body);
absl::Status PutSerial(Instance& instance, Fields& body);
absl::Status PutAction(Instance& instance, Fields& body);
absl::Status PutStop(Instance& instance, Fields& body);
absl::Status PatchVm(Instance& instance, Fields& body);
absl::Status PatchBalloon(Instance& instance, Fields& body);
absl::Status PatchBalloonStats(Instance& instance, Fields& body);
absl::Status PatchHotplug(Instance& instance, Fields& body);
absl::Status PatchMemoryLimit(Instance& instance, Fields& body);

absl::StatusOr<std::string> GetInstance(const Instance& instance);
absl::StatusOr<std::string> GetVersion(const Instance& instance);
absl::StatusOr<std::string> GetSettings(const Instance& instance);
absl::StatusOr<std::string> GetMachine(const Instance& instance);
absl::StatusOr<std::string> GetBalloon(const Instance& instance);
absl::StatusOr<std::string> GetBalloonStats(const Instance& instance);
absl::StatusOr<std::string> GetHotplug(const Instance& instance);
absl::StatusOr<std::string> GetStats(const Instance& instance);
absl::StatusOr<std::string> GetProgress(const Instance& instance);

}  // namespace kvmcore::control
