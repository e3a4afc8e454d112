// Joins a guest's console to standard input and output.
#pragma once

#include <atomic>
#include <functional>

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"
#include "kvmcore/machine/machine.h"
#include "outlet.h"

namespace vmm {

class Console {
 public:
  Console();

  // For a machine's configuration. The console must outlive that machine.
  kvmcore::SerialPeer Peer();

  // Forwards input until a started `machine` stops. The escape key calls `stop`, and so does a
  // failure of standard output.
  absl::StatusOr<kvmcore::StopReason> Attend(kvmcore::Machine& machine,
                                             const std::function<void()>& stop);
  // Has `Attend` resume the machine in a second. Thread-safe.
  void ResumeSoon();

  Outlet& output() { return output_; }

 private:
  // Returns whether the run is to be stopped.
  bool ForwardInput(kvmcore::Machine& machine, bool has_input, bool interactive);
  void Wake() const;

  const kvmcore::Fd wake_;  // An eventfd: the guest has room for input, or one of these is set.
  std::atomic<bool> run_ended_ = false;
  std::atomic<bool> output_failed_ = false;
  std::atomic<bool> resume_soon_ = false;
  std::string pending_;  // Input for which the guest had no room.
  Outlet output_;
};

}  // namespace vmm
