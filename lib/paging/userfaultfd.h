// Access to userfaultfd.
#pragma once

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"

namespace kvmcore {

// Opens a descriptor that also hears of the kernel's faults, as KVM needs.
absl::StatusOr<Fd> OpenUserfaultfd();

}  // namespace kvmcore
