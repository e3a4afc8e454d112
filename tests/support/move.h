// Moves a machine to another in this process.
#pragma once

#include <future>

#include "kvmcore/machine/machine.h"
#include "support/sockets.h"

namespace kvmcore {

inline MigrateOptions PostCopyAtOnce() { return {.max_pause = {}, .post_copy = true}; }

// Waits for a guest on a thread, and starts it.
inline std::future<absl::StatusOr<std::unique_ptr<Machine>>> ReceiveAndStart(
    Fd connection, const MachineConfig& host = {}, const ReceiveOptions& options = {}) {
  return std::async(std::launch::async, [=, connection = std::move(connection)]() mutable {
    auto machine = Machine::Receive(std::move(connection), host, options);
    if (machine.ok()) Must((*machine)->Start());
    return machine;
  });
}

inline std::unique_ptr<Machine> Move(Machine& source, const MigrateOptions& options = {},
                                     const MachineConfig& host = {},
                                     const ReceiveOptions& receiving = {}) {
  SocketPair ends;
  auto target = ReceiveAndStart(std::move(ends.other), host, receiving);
  Must(source.Migrate(std::move(ends.one), options));
  return Must(target.get());
}

}  // namespace kvmcore
