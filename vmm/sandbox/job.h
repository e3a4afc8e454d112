// One command in a guest, joined to this process's standard streams.
#pragma once

#include "base/mutex.h"
#include "commands.h"
#include "sandbox/agent_client.h"

namespace vmm {

class Job {
 public:
  // As timeout(1) and a shell have them.
  static constexpr int kTimedOut = 124;
  static constexpr int kCannotRun = 126;
  static constexpr int kNotFound = 127;

  using Outcome = Errand::Outcome;

  // Make it before there is any thread. It passes on each of `signals` to the command.
  Job(kvmcore::Command command, bool has_terminal, std::initializer_list<int> signals);

  Outcome Run(const kvmcore::sandbox::AgentClient& agent,
              const std::function<void()>& on_started = {});
  // False if the command is not running. Thread-safe.
  bool Signal(int signal);

 private:
  absl::StatusOr<kvmcore::CommandEnd> Attend(kvmcore::RunningCommand& running);
  void PassSignalsOn(const std::stop_token& stop);

  kvmcore::Command command_;
  const bool has_terminal_;
  sigset_t signals_{};
  kvmcore::Mutex mutex_;
  kvmcore::RunningCommand* running_ ABSL_GUARDED_BY(mutex_) = nullptr;
};

}  // namespace vmm
