#include "sandbox/gather.h"

#include <sys/mman.h>

#include <csignal>

#include "base/file.h"
#include "base/status.h"
#include "sandbox/agent_client.h"

namespace kvmcore::sandbox {

absl::StatusOr<Fd> FileHolding(std::string_view bytes) {
  if (bytes.empty()) return Fd();
  Fd file(memfd_create("kvmcore-input", MFD_CLOEXEC));
  if (!file) return ErrnoError("cannot hold a command's input");
  RETURN_IF_ERROR(WriteAll(file.get(), "a command's input", 0, std::as_bytes(std::span(bytes))));
  return file;
}

absl::StatusOr<CommandResult> Gather(RunningCommand& running, CommandStreams streams) {
  CommandResult result;
  bool is_too_much = false;
  const auto gather_in = [&](std::string& text) {
    return [&](std::string_view more) {
      is_too_much |= result.output.size() + result.errors.size() + more.size() > kMaxGathered;
      if (is_too_much) running.Signal(SIGKILL);
      if (!is_too_much) text += more;
      return !is_too_much;
    };
  };
  if (!streams.on_output) streams.on_output = gather_in(result.output);
  if (!streams.on_errors) streams.on_errors = gather_in(result.errors);
  ASSIGN_OR_RETURN(result.end, running.Wait(streams));
  if (!is_too_much) return result;
  return ResourceExhausted("the command was killed for writing over {}; stream its output",
                           FormatSize(kMaxGathered));
}

}  // namespace kvmcore::sandbox
