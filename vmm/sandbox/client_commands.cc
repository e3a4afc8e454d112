// `vmm exec` and `vmm cp`, which speak to a running guest's agent.
#include "commands.h"
#include "control/client.h"
#include "sandbox/job.h"
#include "sandbox/sandbox_flags.h"

namespace vmm {
namespace {

using kvmcore::sandbox::AgentClient;

// No failure of the API's may look like one of the guest's program.
AgentClient AgentBehind(const std::filesystem::path& socket) {
  const auto dial = [socket]() -> absl::StatusOr<kvmcore::Fd> {
    absl::StatusOr<kvmcore::Fd> dialled = kvmcore::control::DialAgentThrough(socket);
    if (dialled.ok()) return dialled;
    return absl::FailedPreconditionError(dialled.status().message());
  };
  return {dial, /*stopped=*/-1};
}

void AddGuestsSocket(CLI::App& app, std::filesystem::path& socket) {
  app.add_option("--api-sock", socket, "The socket that the guest's vmm was given")
      ->type_name("SOCKET")
      ->check(FileName())
      ->required();
}

struct CopyFlags {
  std::filesystem::path socket;
  std::string source;
  std::string target;
  uint64_t max_bytes = kvmcore::Sandbox::kUsualCopyLimit;
};

int Copy(const CopyFlags& flags) {
  const bool goes_in = flags.target.starts_with(':');
  if (goes_in == flags.source.starts_with(':')) {
    throw CLI::ValidationError("one of the two paths must be the guest's, and begin with a colon");
  }
  std::string in_guest = (goes_in ? flags.target : flags.source).substr(1);
  if (in_guest.empty()) in_guest = ".";
  const AgentClient agent = AgentBehind(flags.socket);
  const absl::Status copied = goes_in ? agent.CopyIn(flags.source, in_guest)
                                      : agent.CopyOut(in_guest, flags.target, flags.max_bytes);
  return copied.ok() ? kSuccess : Fail(copied);
}

}  // namespace

void AddExec(CLI::App& app, const CommandWords& words, int& status) {
  const auto flags = std::make_shared<CommandFlags>();
  const auto socket = std::make_shared<std::filesystem::path>();
  CLI::App& exec = *app.add_subcommand("exec", "Run a command in a sandbox that is running");
  exec.footer("The command follows --. Its streams and its exit status are this one's.");
  AddGuestsSocket(exec, *socket);
  AddCommandFlags(exec, *flags);
  exec.callback([=, &status] {
    if (words.empty()) throw CLI::RequiredError("A command after --");
    flags->command.arguments = words;
    Job job(flags->command, flags->has_terminal,
            {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2});
    const Job::Outcome outcome = job.Run(AgentBehind(*socket));
    if (!outcome.error.ok()) Fail(outcome.error);
    status = outcome.status;
  });
}

void AddCopy(CLI::App& app, int& status) {
  const auto flags = std::make_shared<CopyFlags>();
  CLI::App& copy =
      *app.add_subcommand("cp", "Copy a file or a directory into a sandbox, or out of it");
  copy.footer("The guest's path begins with a colon, as in: vmm cp --api-sock SOCKET job.py :/tmp");
  AddGuestsSocket(copy, flags->socket);
  copy.add_option("SOURCE", flags->source)->check(FileName())->required();
  copy.add_option("TARGET", flags->target)->check(FileName())->required();
  copy.add_option("--max-size", flags->max_bytes,
                  "The most that may come out of the guest (default 64G)")
      ->type_name("SIZE")
      ->transform(Size(0, uint64_t{1} << 50));
  copy.callback([=, &status] { status = Copy(*flags); });
}

}  // namespace vmm
