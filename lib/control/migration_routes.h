// The routes that move the guest to another host, and say how far that has got.
#pragma once

#include "control/route.h"

namespace kvmcore::control {

absl::StatusOr<Answer> Migrate(Instance& instance, Fields& body, Fd connection);
absl::StatusOr<std::string> GetMigration(const Instance& instance);
absl::Status CancelMigration(Instance& instance, Fields& body);

absl::Status CheckNotHandedOver(const Machine& machine);

}  // namespace kvmcore::control
