// Both ends of PUT /kvmcore/fork. The answer lists the files of the captured machine, and comes
// with their descriptors: the state's first, and then one for each entry.
#pragma once

#include "control/route.h"

namespace kvmcore::control {

absl::StatusOr<Answer> HandOverFork(Instance& instance, Fields& body);
absl::StatusOr<Snapshot> TakeOverFork(Answer answer);

}  // namespace kvmcore::control
