// The system calls that a process needs once its machine is set up. See docs/security.md.
#pragma once

#include <absl/status/status.h>

namespace kvmcore::control {

// Each of these adds to what every machine needs.
struct Privileges {
  bool api = false;
  bool vsock = false;
  bool user_network = false;
  bool working_set = false;  // A restored machine may have one to publish or remove.
};

// For every thread, and for good. Any other call raises SIGSYS instead of being made.
absl::Status Confine(const Privileges& privileges);

}  // namespace kvmcore::control
