// A `vmm receive`.
#pragma once

#include "support/files.h"
#include "support/process.h"

namespace kvmcore {

class Receiver {
 public:
  // By default it listens on a Unix socket. This returns once it does.
  explicit Receiver(std::vector<std::string> flags, int input = Process::kNoInput,
                    const std::string& listen = "")
      : process(Command(std::move(flags), listen), input),
        address(process.AwaitMessage(kListening).substr(kListening.size())) {}

  const ScratchDirectory files;
  const std::string socket = files.path() / "api";
  Process process;
  const std::string address;

 private:
  static constexpr std::string_view kListening = "vmm: listening on ";

  std::vector<std::string> Command(std::vector<std::string> flags, std::string listen) const {
    if (listen.empty()) listen = files.path() / "door";
    flags.insert(flags.begin(), {VmmPath(), "receive", "--listen", listen, "--api-sock", socket});
    return flags;
  }
};

inline std::vector<std::string> MigrateCommand(const std::string& socket,
                                               const std::string& address,
                                               std::vector<std::string> flags = {}) {
  flags.insert(flags.begin(), {VmmPath(), "ctl", "--api-sock", socket, "migrate", address});
  return flags;
}

}  // namespace kvmcore
