// The routes that save and restore. Each returns once that is done.
#pragma once

#include "control/instance.h"

namespace kvmcore::control {

// Firecracker's.
absl::Status CreateSnapshot(Instance& instance, Fields& fields);
absl::Status LoadSnapshot(Instance& instance, Fields& fields);
// Ours.
absl::Status SaveToDirectory(Instance& instance, Fields& fields);

absl::Status CancelSave(Instance& instance, Fields& fields);

}  // namespace kvmcore::control
