// A command in a sandbox's guest.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace kvmcore {

struct TerminalSize {
  uint16_t rows = 24;
  uint16_t columns = 80;
};

// What is left empty is the sandbox's.
struct Command {
  std::vector<std::string> arguments;         // The first is looked for in the guest's PATH.
  std::vector<std::string> environment = {};  // "NAME=VALUE", added to the sandbox's.
  std::string user = {};                      // "USER" or "USER:GROUP", by name or by number.
  std::string directory = {};
  std::optional<TerminalSize> terminal = {};  // Its errors then come among its output.
  std::chrono::milliseconds timeout = {};     // After which it is killed. Zero for none.
};

// Both are the guest's word.
struct CommandEnd {
  int status = 0;  // As a shell gives it: 128 plus the signal, if one ended it.
  bool timed_out = false;
};

// For `Sandbox::Run`.
struct CommandResult {
  CommandEnd end;
  std::string output;
  std::string errors;
};

// For `RunningCommand::Wait`.
struct CommandStreams {
  int input = -1;  // A descriptor, read as fast as the command takes it. By default there is none.
  // The command waits while one of these does. False closes that stream, as a pipe's reader can.
  std::function<bool(std::string_view)> on_output = {};
  std::function<bool(std::string_view)> on_errors = {};
};

// If this is destroyed first, or a snapshot cuts its connection, the command lives on, with no more
// input and with its output thrown away.
class RunningCommand {
 public:
  virtual ~RunningCommand() = default;

  // Call it once. It returns when the command ends, whatever that has left in the background.
  virtual absl::StatusOr<CommandEnd> Wait(const CommandStreams& streams) = 0;

  // Any thread may call these two. A signal goes to the command's process group. SIGKILL may
  // wait for up to a second, so that it is sent even if this is destroyed next.
  virtual void Signal(int signal) = 0;
  virtual void Resize(TerminalSize size) = 0;
};

}  // namespace kvmcore
