// Gives a command its input from memory, and gathers its output there.
#pragma once

#include "kvmcore/base/fd.h"
#include "kvmcore/sandbox/command.h"

namespace kvmcore::sandbox {

// For `CommandStreams::input`. It is empty if `bytes` is.
absl::StatusOr<Fd> FileHolding(std::string_view bytes);

// Waits for the command. What `streams` has no reader for is gathered, up to `kMaxGathered` bytes.
absl::StatusOr<CommandResult> Gather(RunningCommand& running, CommandStreams streams);

}  // namespace kvmcore::sandbox
