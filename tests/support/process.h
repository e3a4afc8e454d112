// A child process whose output is captured. It is killed on destruction, and a wait that lasts
// five minutes throws.
#pragma once

#include <sys/types.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "kvmcore/base/fd.h"

namespace kvmcore {

struct Outcome {
  int status = 0;  // As a shell gives it: 128 plus the signal, if one ended the process.
  std::string out;
  std::string err;
};

class Process {
 public:
  static constexpr int kNoInput = -1;  // Standard input is closed.

  explicit Process(std::vector<std::string> command, int input = kNoInput);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  // Waits until standard output holds `text`; with no text, anything. Throws if it ends first.
  void AwaitOutput(std::string_view text = {});
  // Waits for `start`, and returns it with the rest of its line.
  std::string AwaitLine(std::string_view start);
  // The same, on standard error.
  std::string AwaitMessage(std::string_view start);
  Outcome Wait();

 private:
  // Reads what is there. False once both streams have ended.
  bool Pump();

  pid_t pid_ = 0;
  std::array<Fd, 2> streams_;
  Outcome outcome_;
};

inline Outcome Execute(std::vector<std::string> command) {
  return Process(std::move(command)).Wait();
}

}  // namespace kvmcore
