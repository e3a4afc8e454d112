// The system calls that a process needs to make a machine, and to run it. See docs/security.md.
#pragma once

#include <absl/status/status.h>

namespace kvmcore::confine {

// Each of these adds to what every machine needs.
struct Privileges {
  bool api = false;
  bool vsock = false;
  bool user_network = false;
  bool working_set = false;  // A restored machine may have one to add to or remove.
  bool set_up = false;       // Making any machine, and installing a narrower filter.
};

// For every thread, and for good. Any other call raises SIGSYS instead of being made.
absl::Status Confine(const Privileges& privileges);

}  // namespace kvmcore::confine
