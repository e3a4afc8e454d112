#include "kvmcore/sandbox/sandbox.h"

#include "base/status.h"
#include "sandbox/gather.h"
#include "sandbox/plan.h"

namespace kvmcore {
namespace {

using sandbox::AgentClient;

class AgentSandbox final : public Sandbox {
 public:
  // Starts the machine.
  static absl::StatusOr<std::unique_ptr<AgentSandbox>> Start(std::unique_ptr<Machine> machine,
                                                             sandbox::ImageConfig image = {}) {
    RETURN_IF_ERROR(machine->Start());
    ASSIGN_OR_RETURN(AgentClient agent, AgentClient::Of(*machine));
    return std::make_unique<AgentSandbox>(std::move(machine), std::move(agent), std::move(image));
  }

  AgentSandbox(std::unique_ptr<Machine> machine, AgentClient agent, sandbox::ImageConfig image)
      : machine_(std::move(machine)), agent_(std::move(agent)), image_(std::move(image)) {}

  const AgentClient& agent() const { return agent_; }

  Machine& machine() override { return *machine_; }
  std::vector<std::string> ImageCommand(std::vector<std::string> arguments) const override {
    return image_.CommandWith(std::move(arguments));
  }
  absl::StatusOr<std::unique_ptr<RunningCommand>> Start(const Command& command) override {
    return agent_.Start(command);
  }
  absl::Status CopyIn(const std::filesystem::path& host, const std::string& guest) override {
    return agent_.CopyIn(host, guest);
  }
  absl::Status CopyOut(const std::string& guest, const std::filesystem::path& host,
                       uint64_t max_bytes) override {
    return agent_.CopyOut(guest, host, max_bytes);
  }

 private:
  const std::unique_ptr<Machine> machine_;
  const AgentClient agent_;
  const sandbox::ImageConfig image_;
};

// This is the only copy of the guest, and is worth more than its name or its clock.
absl::StatusOr<std::unique_ptr<Sandbox>> AdoptArrival(std::unique_ptr<Machine> machine,
                                                      const CloneIdentity& identity) {
  const MachineConfig config = machine->config();
  ASSIGN_OR_RETURN(auto started, AgentSandbox::Start(std::move(machine)));
  started->machine().Resume();  // One that was moved while it was paused could not answer.
  absl::Status greeted = sandbox::CheckIdentity(identity, config);
  if (sandbox::HasAgent(config)) {
    const CloneIdentity allowed = greeted.ok() ? identity : CloneIdentity();
    greeted.Update(started->agent().GreetClone(allowed, /*has_only_moved=*/true));
  }
  if (!greeted.ok() && config.on_warning) config.on_warning(greeted);
  return started;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Sandbox>> Sandbox::Create(const SandboxConfig& config) {
  ASSIGN_OR_RETURN(const sandbox::Plan plan, sandbox::Plan::For(config));
  ASSIGN_OR_RETURN(std::unique_ptr<Machine> machine, Machine::Create(plan.machine));
  ASSIGN_OR_RETURN(auto started, AgentSandbox::Start(std::move(machine), plan.image));
  RETURN_IF_ERROR(plan.SetUp(started->agent()));
  return started;
}

absl::StatusOr<std::unique_ptr<Sandbox>> Sandbox::Adopt(std::unique_ptr<Machine> machine,
                                                        const CloneIdentity& identity) {
  if (machine->migration().is_incoming) return AdoptArrival(std::move(machine), identity);
  RETURN_IF_ERROR(sandbox::CheckIdentity(identity, machine->config()));
  ASSIGN_OR_RETURN(auto started, AgentSandbox::Start(std::move(machine)));
  started->machine().Resume();
  RETURN_IF_ERROR(started->agent().GreetClone(identity, /*has_only_moved=*/false));
  return started;
}

absl::StatusOr<std::unique_ptr<Sandbox>> Sandbox::Fork(const MachineConfig& host,
                                                       const CloneIdentity& identity) {
  ASSIGN_OR_RETURN(std::unique_ptr<Machine> child, machine().Fork(host));
  return Adopt(std::move(child), identity);
}

absl::StatusOr<CommandResult> Sandbox::Run(const Command& command, std::string_view input) {
  ASSIGN_OR_RETURN(const Fd input_file, sandbox::FileHolding(input));
  ASSIGN_OR_RETURN(const std::unique_ptr<RunningCommand> running, Start(command));
  return sandbox::Gather(*running, {.input = input_file.get()});
}

}  // namespace kvmcore
