#include "sandbox/sandbox_run.h"

#include "base/thread.h"
#include "progress_line.h"

namespace vmm {
namespace {

using kvmcore::sandbox::AgentClient;
using kvmcore::sandbox::Plan;

// The supervisor passes on the signals that would end the run.
std::unique_ptr<Job> JobFor(const CommandFlags& flags) {
  if (flags.command.arguments.empty()) return nullptr;
  return std::make_unique<Job>(flags.command, flags.has_terminal, std::initializer_list<int>());
}

// Whether the guest may have cached writes that someone will look for once it is gone.
bool WritesToTheHost(const kvmcore::MachineConfig& config) {
  const auto lasts = [](const kvmcore::DiskConfig& disk) {
    return !disk.read_only && (!disk.overlay || !disk.overlay_path.empty());
  };
  const bool has_shares = !config.devices.empty();
  const bool has_writable_pmem = !std::ranges::all_of(config.pmem, &kvmcore::PmemConfig::read_only);
  return has_shares || has_writable_pmem || std::ranges::any_of(config.disks, lasts);
}

}  // namespace

SandboxRun::SandboxRun(kvmcore::CloneIdentity identity, const CommandFlags& command)
    : identity_(std::move(identity)), job_(JobFor(command)) {}

absl::StatusOr<std::unique_ptr<SandboxRun>> SandboxRun::ToBoot(RootFlags root, CommandFlags command,
                                                               kvmcore::ControlOptions& options) {
  ProgressLine line("converting the image");
  kvmcore::SandboxConfig& config = root.config;
  config.machine = options.machine;
  config.progress = std::ref(line);
  // They hold for every later command too.
  config.environment = std::exchange(command.command.environment, {});
  config.user = std::exchange(command.command.user, {});
  config.directory = std::exchange(command.command.directory, {});
  if (root.shows_console) {
    config.machine.console.on_output = [](std::string_view text) {
      std::ignore = write(STDERR_FILENO, text.data(), text.size());
    };
  }
  ASSIGN_OR_RETURN(Plan plan, Plan::For(config));
  options.machine = plan.machine;

  if (root.entry_point) {  // As for Docker, the image's arguments go with its entry point.
    plan.image.arguments.clear();
    plan.image.entry_point.assign(root.entry_point->empty() ? 0 : 1, *root.entry_point);
  }
  std::vector<std::string>& arguments = command.command.arguments;
  arguments = plan.image.CommandWith(arguments);
  if (arguments.empty() && options.socket.empty()) arguments = {"/bin/sh"};

  auto run = std::make_unique<SandboxRun>(kvmcore::CloneIdentity(), command);
  run->plan_ = std::move(plan);
  return run;
}

absl::Status SandboxRun::Prepare(kvmcore::Machine& machine) {
  const kvmcore::MachineConfig config = machine.config();
  const bool needs_an_agent = job_ || identity_.mac || !identity_.hostname.empty();
  if (!needs_an_agent && !kvmcore::sandbox::HasAgent(config)) return absl::OkStatus();
  RETURN_IF_ERROR(kvmcore::sandbox::CheckIdentity(identity_, config));
  ASSIGN_OR_RETURN(const AgentClient agent, AgentClient::Of(machine));
  if (plan_) return plan_->SetUp(agent);
  if (!machine.migration().is_incoming)
    return agent.GreetClone(identity_, /*has_only_moved=*/false);

  // A guest that has arrived is worth more than its clock, and may be paused. So nothing waits for
  // this.
  const auto greet = [agent] {
    while (absl::IsDeadlineExceeded(agent.GreetClone({}, /*has_only_moved=*/true))) {
    }
  };
  ASSIGN_OR_RETURN(greeter_, kvmcore::StartThread("greeter", greet));
  return absl::OkStatus();
}

std::optional<Errand::Outcome> SandboxRun::Do(kvmcore::Machine& machine,
                                              const std::function<void()>& on_begun) {
  if (!job_) {
    on_begun();
    return std::nullopt;
  }
  const absl::StatusOr<AgentClient> agent = AgentClient::Of(machine);
  if (!agent.ok()) return Outcome{kFailure, agent.status()};
  Outcome outcome = job_->Run(*agent, on_begun);
  if (plan_) outcome.error = plan_->console->Explain(outcome.error);
  if (absl::IsAborted(outcome.error) || !WritesToTheHost(machine.config())) return outcome;
  const absl::Status synced = agent->Sync();
  return synced.ok() ? outcome : Outcome{kFailure, synced};
}

}  // namespace vmm
