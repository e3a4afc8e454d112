// All that is done for a sandbox before its machine is made. It runs other programs, and so has to
// come before the process is confined.
#pragma once

#include "sandbox/agent_client.h"
#include "sandbox/console_tail.h"
#include "sandbox/images/image_config.h"

namespace kvmcore::sandbox {

struct Plan {
  static absl::StatusOr<Plan> For(const SandboxConfig& config);

  // For the machine once it has started. It returns when the guest takes commands.
  absl::Status SetUp(const AgentClient& agent) const;

  MachineConfig machine;
  ImageConfig image;
  wire::Fields set_up;
  std::shared_ptr<ConsoleTail> console;
};

// For a sandbox that was started elsewhere, whose first two disks follow from its root. It does
// nothing if `sandbox` names none.
absl::Status PutRootDisksFirst(const SandboxConfig& sandbox, MachineConfig& config);

}  // namespace kvmcore::sandbox
