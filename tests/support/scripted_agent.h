// An agent that answers each request with bytes of the test's choosing, and then hangs up.
#pragma once

#include <array>

#include "base/bits.h"
#include "sandbox/agent_client.h"
#include "support/sockets.h"

namespace kvmcore {

inline std::string FrameOf(wire::Kind kind, const std::string& body = "") {
  const std::array header = {static_cast<uint32_t>(kind), static_cast<uint32_t>(body.size())};
  return StringOf(header) + body;
}

class ScriptedAgent {
 public:
  // `answer` must fit in a socket's buffer.
  explicit ScriptedAgent(std::string answer) : answer_(std::move(answer)) {}

  sandbox::AgentClient client() {
    return {[this] { return Answer(); }, /*stopped=*/-1};
  }

 private:
  Fd Answer() {
    SocketPair sockets;
    Send(sockets.other, "OK 1\n" + answer_);
    shutdown(sockets.other.get(), SHUT_WR);
    own_end_ = std::move(sockets.other);
    return std::move(sockets.one);
  }

  const std::string answer_;
  Fd own_end_;
};

}  // namespace kvmcore
