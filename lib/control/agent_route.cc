#include "control/agent_route.h"

#include "devices/vsock/vsock.h"
#include "machine/vsock_call.h"

namespace kvmcore::control {

absl::StatusOr<Fd> DialAgentOf(Machine& machine) {
  if (!machine.config().vsock.value_or(VsockConfig()).has_agent) {
    return FailedPrecondition(
        "the guest has no agent; start it with a root image, as vmm run --root does");
  }
  if (machine.state() == MachineState::kStopped) return FailedPrecondition("the guest has stopped");
  if (machine.state() == MachineState::kPaused) return FailedPrecondition("the guest is paused");
  return DialVsock(machine, vsock::kAgentPort);
}

absl::StatusOr<Answer> DialAgent(Instance& instance, Fields& body) {
  RETURN_IF_ERROR(body.Finish());
  Answer answer = {.body = "{}"};
  ASSIGN_OR_RETURN(answer.descriptors.emplace_back(), DialAgentOf(*instance.machine()));
  return answer;
}

}  // namespace kvmcore::control
