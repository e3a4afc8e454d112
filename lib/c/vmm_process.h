// A `vmm` that this process has started, and that runs for as long as this object lasts.
// Thread-safe.
#pragma once

#include <sys/types.h>

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "kvmcore/machine/machine.h"

namespace kvmcore::c {

class VmmProcess {
 public:
  // `variables` are for the sandbox that `command` boots, if it boots one.
  static absl::StatusOr<std::unique_ptr<VmmProcess>> Start(
      std::vector<std::string> command, const std::vector<std::string>& variables);
  // Waits for it to end, and kills it if it takes too long.
  ~VmmProcess();

  // Call it once. It returns when the guest runs and the API answers.
  absl::Status AwaitReady(const std::stop_token& cancel);

  // These four are as `Guest`'s.
  void Stop();
  int ended() const { return line_.get(); }
  absl::StatusOr<StopReason> Outcome();
  std::string TakeWarnings();

 private:
  VmmProcess(pid_t pid, Fd process, Fd line, Fd log)
      : pid_(pid), process_(std::move(process)), line_(std::move(line)), log_(std::move(log)) {}

  bool EndsWithin(std::chrono::milliseconds time) const;

  const pid_t pid_;
  const Fd process_;  // A pidfd, which stays true even if the caller reaps all of its children.
  const Fd line_;
  const Fd log_;  // Its standard error.
  bool is_ready_ = false;
  std::atomic<bool> was_stopped_ = false;
  Mutex mutex_;
  uint64_t log_taken_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace kvmcore::c
