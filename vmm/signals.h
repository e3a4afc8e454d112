// The signals that end the program.
#pragma once

#include <atomic>
#include <csignal>
#include <functional>
#include <thread>

namespace vmm {

// From now on, a call that the seccomp filter stops is named on standard error, and aborts.
void ReportForbiddenCalls();

// Turns SIGTERM, SIGINT and SIGHUP into a call. It blocks them, so make it before any thread that
// would not. A touch of a mapped file that has been truncated makes the same call, and that thread
// goes no further. One at a time.
class EndSignals {
 public:
  EndSignals();
  EndSignals(const EndSignals&) = delete;
  EndSignals& operator=(const EndSignals&) = delete;
  ~EndSignals() { DieOfInterruption(); }

  // After SIGINT or SIGHUP, dies of it, as a shell expects.
  void DieOfInterruption() const;
  bool lost_a_mapped_file() const { return caught_ == SIGBUS; }

  // Until the result goes, the first signal calls `stop`, and a second kills at once.
  // But if `pass_on` returns true for the first, nothing else comes of that one. `stop` is also
  // called once the other end of `lifeline`, a socket, has gone.
  std::jthread Watch(
      const std::function<void()>& stop,
      const std::function<bool(int)>& pass_on = [](int) { return false; }, int lifeline = -1);

 private:
  sigset_t signals_{};
  std::atomic<int> caught_ = 0;
};

}  // namespace vmm
