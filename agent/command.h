// Runs one command for the host, and carries its streams.
#pragma once

#include "sandbox/wire/line.h"

namespace agent {

// Once the command has started, it takes `line` over.
//
// The command does not depend on the connection, which a snapshot cuts. If that is lost, the
// command's input ends and its output is thrown away. It returns once nothing writes that any more.
void RunCommand(kvmcore::wire::Line& line, const kvmcore::wire::Fields& request);

}  // namespace agent
