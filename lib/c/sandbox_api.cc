// The functions that run commands in a sandbox, and reach its files.
#include <charconv>
#include <csignal>

#include "c/boundary.h"
#include "c/handle.h"
#include "c/waits.h"
#include "sandbox/agent_client.h"
#include "sandbox/gather.h"

namespace kvmcore::c {
namespace {

// The way to a guest's agent, for one call.
struct AgentCall {
  // The caller has read its options.
  static absl::StatusOr<AgentCall> Begin(Guest& guest, const OptionReader& reader) {
    RETURN_IF_ERROR(reader.Finish());
    ASSIGN_OR_RETURN(auto interruption, Interruption::Of(reader.cancel(), guest.ended()));
    sandbox::AgentClient agent(std::bind_front(&Guest::DialAgent, &guest), interruption->fd());
    return AgentCall{.interruption = std::move(interruption), .agent = std::move(agent)};
  }

  std::unique_ptr<Interruption> interruption;
  sandbox::AgentClient agent;
};

// Sends one of a command's streams to a descriptor of the caller's.
class Outflow {
 public:
  Outflow(OptionReader& reader, const char* name) : name_(name), file_(reader.Descriptor(name)) {}

  // Empty if the caller gave none.
  std::function<bool(std::string_view)> Writer(const Interruption& interruption) {
    if (!file_) return nullptr;
    return [this, &interruption](std::string_view bytes) {
      if (interruption.Write(file_->get(), bytes)) return true;
      if (errno != EPIPE) status_ = ErrnoError("cannot write the command's {}", name_);
      return false;
    };
  }
  const absl::Status& status() const { return status_; }

 private:
  const char* name_;
  std::shared_ptr<const Fd> file_;
  absl::Status status_;
};

Command ReadCommand(const char* const* arguments, OptionReader& reader) {
  Command command = {.arguments = {},
                     .environment = reader.Texts("env"),
                     .user = reader.Text("user").value_or(""),
                     .directory = reader.Text("workdir").value_or("")};
  while (*arguments != nullptr) command.arguments.emplace_back(*arguments++);
  if (reader.Flag("tty")) command.terminal = TerminalSize();
  command.timeout = reader.Time("timeout").value_or(command.timeout);
  return command;
}

uint32_t ReadMode(OptionReader& reader) {
  const std::string text = reader.Text("mode").value_or("644");
  uint32_t mode = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, mode, 8);
  if (error != std::errc() || rest != end || mode > 0777) {
    reader.Fail("mode", InvalidArgument("it is an octal number up to 777, not {}", Quote(text)));
  }
  return mode;
}

absl::StatusOr<CommandResult> Execute(Guest& guest, const char* const* arguments,
                                      std::string_view input, OptionReader& reader) {
  const Command command = ReadCommand(arguments, reader);
  if (command.arguments.empty()) return InvalidArgument("the command is empty");
  const std::shared_ptr<const Fd> inflow = reader.Descriptor("input");
  if (inflow && !input.empty()) return InvalidArgument("input is bytes or a descriptor, not both");
  Outflow output(reader, "output");
  Outflow errors(reader, "errors");
  ASSIGN_OR_RETURN(const AgentCall call, AgentCall::Begin(guest, reader));
  ASSIGN_OR_RETURN(const Fd held_input, sandbox::FileHolding(input));

  ASSIGN_OR_RETURN(const std::unique_ptr<RunningCommand> running, call.agent.Start(command));
  const std::stop_callback on_cancel(reader.cancel(), [&] { running->Signal(SIGKILL); });
  const CommandStreams streams = {.input = inflow ? inflow->get() : held_input.get(),
                                  .on_output = output.Writer(*call.interruption),
                                  .on_errors = errors.Writer(*call.interruption)};
  absl::StatusOr<CommandResult> result = sandbox::Gather(*running, streams);
  if (reader.cancel().stop_requested()) {
    running->Signal(SIGKILL);  // The wait may have ended before the callback's turn came.
    return absl::CancelledError();
  }
  RETURN_IF_ERROR(output.status());
  RETURN_IF_ERROR(errors.status());
  return result;
}

}  // namespace

extern "C" {

kvmcore_error* kvmcore_sandbox_exec(kvmcore_machine* sandbox, const char* const* arguments,
                                    const void* input, size_t input_size,
                                    const kvmcore_options* options, kvmcore_result* result) {
  return CallOnGuest(
      __func__, sandbox, {arguments, result}, options, [&](Guest& guest) -> absl::Status {
        OptionReader reader(options);
        ASSIGN_OR_RETURN(const std::string_view bytes, ViewOf(input, input_size));
        ASSIGN_OR_RETURN(const CommandResult done, Execute(guest, arguments, bytes, reader));
        *result = {.status = done.end.status,
                   .timed_out = done.end.timed_out,
                   .output = BytesOf(done.output),
                   .errors = BytesOf(done.errors),
                   .reserved = {}};
        return absl::OkStatus();
      });
}

kvmcore_error* kvmcore_sandbox_write_file(kvmcore_machine* sandbox, const char* path,
                                          const void* bytes, size_t size,
                                          const kvmcore_options* options) {
  return CallOnGuest(__func__, sandbox, {path}, options, [&](Guest& guest) -> absl::Status {
    OptionReader reader(options);
    const uint32_t mode = ReadMode(reader);
    ASSIGN_OR_RETURN(const std::string_view contents, ViewOf(bytes, size));
    ASSIGN_OR_RETURN(const AgentCall call, AgentCall::Begin(guest, reader));
    return call.agent.WriteFile(path, contents, mode);
  });
}

kvmcore_error* kvmcore_sandbox_read_file(kvmcore_machine* sandbox, const char* path,
                                         const kvmcore_options* options, kvmcore_bytes* bytes) {
  return CallOnGuest(__func__, sandbox, {path, bytes}, options, [&](Guest& guest) -> absl::Status {
    ASSIGN_OR_RETURN(const AgentCall call, AgentCall::Begin(guest, OptionReader(options)));
    ASSIGN_OR_RETURN(const std::string contents, call.agent.ReadFile(path));
    *bytes = BytesOf(contents);
    return absl::OkStatus();
  });
}

kvmcore_error* kvmcore_sandbox_copy_in(kvmcore_machine* sandbox, const char* host_path,
                                       const char* guest_path, const kvmcore_options* options) {
  return CallOnGuest(
      __func__, sandbox, {host_path, guest_path}, options, [&](Guest& guest) -> absl::Status {
        ASSIGN_OR_RETURN(const AgentCall call, AgentCall::Begin(guest, OptionReader(options)));
        return call.agent.CopyIn(host_path, guest_path);
      });
}

kvmcore_error* kvmcore_sandbox_copy_out(kvmcore_machine* sandbox, const char* guest_path,
                                        const char* host_path, const kvmcore_options* options) {
  return CallOnGuest(
      __func__, sandbox, {guest_path, host_path}, options, [&](Guest& guest) -> absl::Status {
        OptionReader reader(options);
        const uint64_t most = reader.Size("max-size").value_or(Sandbox::kUsualCopyLimit);
        ASSIGN_OR_RETURN(const AgentCall call, AgentCall::Begin(guest, reader));
        return call.agent.CopyOut(guest_path, host_path, most);
      });
}

}  // extern "C"
}  // namespace kvmcore::c
