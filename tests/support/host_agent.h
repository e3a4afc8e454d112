// The guest's agent as a process of this host, with no guest around it.
#pragma once

#include <thread>

#include "base/unix_socket.h"
#include "sandbox/agent_client.h"
#include "support/files.h"
#include "support/must.h"
#include "support/process.h"

namespace kvmcore {

class HostAgent {
 public:
  static constexpr auto kProgram = KVMCORE_BINARY_DIR "/bin/kvmcore-agent";

  HostAgent() {
    for (int tries = 0; tries < 60'000 && !Dial().ok(); ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  const sandbox::AgentClient& client() const { return client_; }
  pid_t pid() const { return process_.pid(); }
  absl::StatusOr<Fd> Dial() const { return ConnectTo(socket_); }

 private:
  const ScratchDirectory files_;
  const std::string socket_ = files_.path() / "agent";
  const Process process_{{kProgram, socket_}};
  const sandbox::AgentClient client_{[this] { return Dial(); }, /*stopped=*/-1};
};

}  // namespace kvmcore
