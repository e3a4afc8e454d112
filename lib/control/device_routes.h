// The handlers of the routes that change a running device's limits, run free page hinting, and keep
// the metadata.
#pragma once

#include "control/route.h"

namespace kvmcore::control {

absl::Status PatchDrive(Instance& instance, Fields& body);
absl::Status PatchNetwork(Instance& instance, Fields& body);
absl::Status PatchPmem(Instance& instance, Fields& body);

absl::Status StartHinting(Instance& instance, Fields& body);
absl::Status StopHinting(Instance& instance, Fields& body);
absl::StatusOr<std::string> GetHinting(const Instance& instance);

absl::Status PutMetadata(Instance& instance, const std::string& body);
absl::Status PatchMetadata(Instance& instance, const std::string& body);
absl::StatusOr<std::string> GetMetadata(const Instance& instance);

}  // namespace kvmcore::control
