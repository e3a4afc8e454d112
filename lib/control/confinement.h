// Confines the process step by step, as `ControlOptions` asks. See docs/security.md. Thread-safe.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "confine/landlock.h"
#include "confine/thread_filter.h"
#include "kvmcore/control/control.h"

namespace kvmcore::control {

class Confinement {
 public:
  explicit Confinement(const ControlOptions& options)
      : filter_(options.seccomp && !options.restartable),
        thread_filters_(options.confine_early),
        has_socket_(!options.socket.empty()),
        restartable_(options.restartable) {}

  // Before any kernel or snapshot is read, and any thread started.
  absl::Status BeforeSetUp(const ControlOptions& options);
  // On each vCPU's and each device's thread.
  absl::Status OnGuestThread() const;
  // Before the guest's first instruction.
  absl::Status BeforeStart(Machine& machine);
  // On the thread that made the machine or the server, once it has.
  absl::Status AfterSetUp() const;

 private:
  absl::Status RestrictFiles(const ControlOptions& options, const confine::Needs& needs,
                             confine::FileRules process);
  void AllowIfThere(confine::FileRules& rules, const confine::Permissions& permissions);

  const bool filter_;          // Whether a running machine gets one of its own.
  const bool thread_filters_;  // And whether its threads do.
  const bool has_socket_;
  const bool restartable_;
  std::optional<confine::FileRules> guest_threads_;
  std::optional<confine::FileRules> first_thread_;
  confine::ThreadFilter vcpu_filter_;  // It is set once the devices' threads have started.
  std::vector<Fd> allowed_;            // What `FileRules::Allow` returned.
};

}  // namespace kvmcore::control
