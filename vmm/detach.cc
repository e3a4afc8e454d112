#include "detach.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <tuple>

#include "base/status.h"
#include "commands.h"
#include "wait_status.h"

namespace vmm {
namespace {

using kvmcore::Fd;

struct PipeEnds {
  Fd reader;
  Fd writer;
};

absl::StatusOr<PipeEnds> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return kvmcore::ErrnoError("cannot make a pipe");
  return PipeEnds{.reader = Fd(ends[0]), .writer = Fd(ends[1])};
}

// Those that have come so far.
void PassOnErrors(const Fd& errors) {
  std::array<char, 4096> text{};
  for (ssize_t count = 0; (count = read(errors.get(), text.data(), text.size())) > 0;) {
    std::ignore = write(STDERR_FILENO, text.data(), count);
  }
}

// Returns the caller's exit status.
int AwaitReadiness(pid_t runner, const Fd& ready, const Fd& errors) {
  fcntl(errors.get(), F_SETFL, O_NONBLOCK);
  std::array<pollfd, 2> events = {{{ready.get(), POLLIN, 0}, {errors.get(), POLLIN, 0}}};
  while (events[0].revents == 0) {
    poll(events.data(), events.size(), -1);
    PassOnErrors(errors);
  }
  if ((events[0].revents & POLLIN) != 0) return kSuccess;

  int status = 0;
  if (waitpid(runner, &status, 0) != runner) return kFailure;
  PassOnErrors(errors);
  return ExitStatusOf(status);
}

}  // namespace

absl::StatusOr<Detached> Detached::Begin() {
  if (getpid() == 1) {
    return kvmcore::FailedPrecondition(
        "process 1 cannot detach, as all others end with it; a jail has --daemonize");
  }
  ASSIGN_OR_RETURN(PipeEnds ready, MakePipe());
  ASSIGN_OR_RETURN(const PipeEnds errors, MakePipe());
  const Fd nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  const pid_t runner = nothing ? fork() : -1;
  if (runner < 0) return kvmcore::ErrnoError("cannot detach");
  if (runner != 0) {
    ready.writer = Fd();
    _exit(AwaitReadiness(runner, ready.reader, errors.reader));
  }

  setsid();
  std::signal(SIGPIPE, SIG_IGN);  // Later errors have no reader.
  dup2(nothing.get(), STDIN_FILENO);
  dup2(nothing.get(), STDOUT_FILENO);
  dup2(errors.writer.get(), STDERR_FILENO);
  return Detached(std::move(ready.writer));
}

}  // namespace vmm
