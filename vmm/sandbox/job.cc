#include "sandbox/job.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "base/event.h"
#include "base/thread.h"
#include "commands.h"
#include "terminal.h"

namespace vmm {
namespace {

kvmcore::TerminalSize SizeOfOurTerminal() {
  for (const int fd : {STDOUT_FILENO, STDIN_FILENO}) {
    winsize size{};
    if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row != 0)
      return {.rows = size.ws_row, .columns = size.ws_col};
  }
  return {};
}

// Nothing is dropped: the command waits for a slow reader. `error` gets a failure's number.
bool WriteTo(int fd, int* error, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) {
      *error = errno;
      return false;
    }
    pollfd room = {.fd = fd, .events = POLLOUT, .revents = 0};
    if (count < 0) poll(&room, 1, -1);
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace

Job::Job(kvmcore::Command command, bool has_terminal, std::initializer_list<int> signals)
    : command_(std::move(command)), has_terminal_(has_terminal) {
  std::signal(SIGPIPE, SIG_IGN);  // It is the command that should get it.
  sigemptyset(&signals_);
  for (const int signal : signals) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals_, signal);  // As under nohup.
  }
  sigset_t resizing;
  sigemptyset(&resizing);
  sigaddset(&resizing, SIGWINCH);
  pthread_sigmask(SIG_BLOCK, &resizing, nullptr);
}

bool Job::Signal(int signal) {
  const kvmcore::MutexLock lock(mutex_);
  if (running_ == nullptr) return false;
  if (signal == SIGWINCH) {
    running_->Resize(SizeOfOurTerminal());
  } else {
    running_->Signal(signal);
  }
  return true;
}

// A second SIGINT or SIGTERM ends us, for a command that takes no notice.
void Job::PassSignalsOn(const std::stop_token& stop) {
  sigset_t watched = signals_;
  sigaddset(&watched, SIGWINCH);
  const kvmcore::Fd signals(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
  const kvmcore::Event stopped;
  const std::stop_callback on_stop(stop, [&] { stopped.Signal(); });
  std::array<pollfd, 2> ready = {{{signals.get(), POLLIN, 0}, {stopped.fd(), POLLIN, 0}}};
  for (int former = 0; stopped.status().ok() && !stop.stop_requested();) {
    poll(ready.data(), ready.size(), -1);
    signalfd_siginfo info{};
    if (read(signals.get(), &info, sizeof(info)) <= 0) continue;
    const int signal = static_cast<int>(info.ssi_signo);
    Signal(signal);
    if ((signal != SIGINT && signal != SIGTERM) || std::exchange(former, signal) != signal)
      continue;
    Signal(SIGKILL);
    RawTerminal::RestoreIfAny();
    _exit(128 + signal);
  }
}

absl::StatusOr<kvmcore::CommandEnd> Job::Attend(kvmcore::RunningCommand& running) {
  // Till now each has ended us, as it should while nothing has been started.
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  ASSIGN_OR_RETURN(
      const std::jthread passer,
      kvmcore::StartStoppableThread("signals", std::bind_front(&Job::PassSignalsOn, this)));
  const bool has_input = !InBackground();
  std::optional<RawTerminal> terminal;
  if (has_terminal_ && has_input && isatty(STDIN_FILENO) != 0) terminal.emplace();

  int write_error = 0;
  absl::StatusOr<kvmcore::CommandEnd> end =
      running.Wait({.input = has_input ? STDIN_FILENO : -1,
                    .on_output = std::bind_front(WriteTo, STDOUT_FILENO, &write_error),
                    .on_errors = std::bind_front(WriteTo, STDERR_FILENO, &write_error)});
  if (write_error == 0 || write_error == EPIPE) return end;
  return absl::ErrnoToStatus(write_error, "cannot write the command's output");
}

Job::Outcome Job::Run(const kvmcore::sandbox::AgentClient& agent,
                      const std::function<void()>& on_started) {
  if (has_terminal_) command_.terminal = SizeOfOurTerminal();
  const auto running = agent.Start(command_);
  if (absl::IsDeadlineExceeded(running.status()) && command_.timeout.count() > 0)
    return {kTimedOut, running.status()};
  if (absl::IsNotFound(running.status())) return {kNotFound, running.status()};
  if (absl::IsPermissionDenied(running.status())) return {kCannotRun, running.status()};
  if (!running.ok()) return {kFailure, running.status()};

  const auto set_running = [this](kvmcore::RunningCommand* command) {
    const kvmcore::MutexLock lock(mutex_);
    running_ = command;
  };
  set_running(running->get());
  if (on_started) on_started();
  const absl::StatusOr<kvmcore::CommandEnd> end = Attend(**running);
  set_running(nullptr);

  if (!end.ok()) return {kFailure, end.status()};
  if (end->timed_out)
    return {kTimedOut, absl::DeadlineExceededError("the command has run out of time")};
  return {end->status};
}

}  // namespace vmm
