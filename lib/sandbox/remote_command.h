// The host's end of one command's connection.
#pragma once

#include <memory>

#include "kvmcore/base/fd.h"
#include "kvmcore/sandbox/command.h"

namespace kvmcore::sandbox {

// How long the agent may take to say that it has started the command.
std::chrono::milliseconds PatienceToStart(const Command& command);

absl::StatusOr<std::unique_ptr<RunningCommand>> StartRemoteCommand(
    Fd socket, const Command& command, std::chrono::steady_clock::time_point deadline, int stopped);

// Each is "NAME=VALUE".
absl::Status CheckEnvironment(const std::vector<std::string>& environment);

}  // namespace kvmcore::sandbox
