// Limits the system calls of the whole process.
#pragma once

#include <absl/status/status.h>

#include "confine/needs.h"

namespace kvmcore::confine {

// For every thread, and for good. Any other call raises SIGSYS instead of being made. Filters that
// were installed earlier still hold.
absl::Status InstallFilter(const Permissions& permissions);

}  // namespace kvmcore::confine
