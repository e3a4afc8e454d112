#include "base/thread.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <system_error>

#include <absl/cleanup/cleanup.h>

#include "base/status.h"

namespace kvmcore {

absl::StatusOr<std::jthread> StartThread(const std::string& name, std::function<void()> body) {
  return StartStoppableThread(name, [body = std::move(body)](const std::stop_token&) { body(); });
}

absl::StatusOr<std::jthread> StartStoppableThread(
    const std::string& name, std::function<void(const std::stop_token&)> body) {
  // The thread inherits the mask, so it has no moment in which it could take a signal.
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS}) sigdelset(&blocked, fault);
  sigset_t previous;
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &previous, nullptr); };

  try {
    return std::jthread([name, body = std::move(body)](const std::stop_token& stop) {
      prctl(PR_SET_NAME, name.c_str());
      body(stop);
    });
  } catch (const std::system_error& error) {
    return ResourceExhausted("cannot start thread {}: {}; raise the limit on tasks", name,
                             error.what());
  }
}

bool SleepUnlessStopped(std::chrono::nanoseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

size_t UsableCpus() {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof(cpus), &cpus);
  return std::max(CPU_COUNT(&cpus), 1);
}

}  // namespace kvmcore
