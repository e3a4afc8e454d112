#include "child.h"

#include <grp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <tuple>

#include "account.h"
#include "system.h"

namespace agent {
namespace {

using Streams = std::array<Fd, 3>;

// What the new process needs. It runs in our memory until it executes the program, as under vfork,
// and so can leave an error here.
struct Launch {
  const Account& account;
  const Streams& streams;
  bool has_terminal;
  std::string directory;
  std::vector<char*> arguments;

  enum class Step : uint8_t { kProcess, kDirectory, kProgram } step = Step::kProcess;
  int error = 0;
};

bool BecomeUser(const Account& account) {
  if (geteuid() != 0) return account.user == geteuid();  // Only outside a guest.
  return setgroups(account.more_groups.size(), account.more_groups.data()) == 0 &&
         setgid(account.group) == 0 && setuid(account.user) == 0;
}

bool PrepareProcess(const Launch& launch) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  if (setsid() < 0) return false;
  for (int fd = 0; fd < std::ssize(launch.streams); ++fd) {
    if (dup2(launch.streams[fd].get(), fd) < 0) return false;
  }
  if (launch.has_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0) return false;
  return BecomeUser(launch.account);
}

int Execute(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  if (PrepareProcess(launch)) {
    launch.step = Launch::Step::kDirectory;
    if (chdir(launch.directory.c_str()) == 0) {
      launch.step = Launch::Step::kProgram;
      execvp(launch.arguments[0], launch.arguments.data());
    }
  }
  launch.error = errno;
  _exit(EXIT_FAILURE);
}

[[noreturn]] void ThrowFailureOf(const Launch& launch) {
  const std::string why = std::string(": ") + std::strerror(launch.error);
  if (launch.step == Launch::Step::kProcess)
    throw wire::Error(EINVAL, "cannot start a process" + why);
  if (launch.step == Launch::Step::kDirectory) {
    throw wire::Error(EINVAL, "cannot work in '" + launch.directory + "'" + why);
  }
  throw wire::Error(launch.error == ENOENT ? ENOENT : EACCES,
                    std::string("cannot run '") + launch.arguments[0] + "'" + why);
}

// This process serves one request, so its own environment can be the command's.
void SetEnvironment(const wire::Fields& request, const Account& account, bool has_terminal) {
  clearenv();
  setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
  setenv("HOME", account.home.c_str(), 1);
  if (has_terminal) setenv("TERM", "xterm", 1);
  for (const std::string& variable : request.All("variable")) {
    const size_t equals = variable.find('=');
    if (equals == std::string::npos) continue;
    setenv(variable.substr(0, equals).c_str(), &variable[equals + 1], 1);
  }
}

Streams OpenPipes(Child& child) {
  const auto open_one = [](Fd& reader, Fd& writer) {
    std::array<int, 2> ends{};
    Check(pipe2(ends.data(), O_CLOEXEC), "cannot make a pipe");
    reader = Fd(ends[0]);
    writer = Fd(ends[1]);
  };
  Streams streams;
  open_one(streams[STDIN_FILENO], child.input);
  open_one(child.outputs[0], streams[STDOUT_FILENO]);
  open_one(child.outputs[1], streams[STDERR_FILENO]);
  return streams;
}

Streams OpenTerminal(Child& child) {
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  child.input = Fd(Check(posix_openpt(kFlags), "cannot open a terminal"));
  Check(unlockpt(child.input.get()), "cannot open a terminal");
  child.outputs[0] = Fd(fcntl(child.input.get(), F_DUPFD_CLOEXEC, 0));
  Streams streams;
  for (Fd& stream : streams) {
    stream = Fd(Check(ioctl(child.input.get(), TIOCGPTPEER, kFlags), "cannot open a terminal"));
  }
  return streams;
}

}  // namespace

Child Child::Start(const wire::Fields& request) {
  std::vector<std::string> arguments = request.All("argument");
  if (arguments.empty()) throw wire::Error(EINVAL, "there is no command to run");
  const Account account = Account::Of(request.Text("user"));
  Child child = {.has_terminal = request.Number("rows").has_value()};
  SetEnvironment(request, account, child.has_terminal);

  const Streams streams = child.has_terminal ? OpenTerminal(child) : OpenPipes(child);
  // So that it can open /dev/stdout.
  for (const Fd& stream : streams) std::ignore = fchown(stream.get(), account.user, -1);
  for (const Fd& ours : child.outputs) fcntl(ours.get(), F_SETFL, O_NONBLOCK);
  fcntl(child.input.get(), F_SETFL, O_NONBLOCK);
  child.Resize(request);

  const std::string directory = request.Text("directory");
  Launch launch = {.account = account,
                   .streams = streams,
                   .has_terminal = child.has_terminal,
                   .directory = directory.empty() ? "/" : directory,
                   .arguments = {}};
  for (std::string& argument : arguments) launch.arguments.push_back(argument.data());
  launch.arguments.push_back(nullptr);

  // For a script with no "#!", execvp copies the list of arguments onto the stack.
  const size_t stack_size = (size_t{64} << 10) + launch.arguments.size() * 2 * sizeof(char*);
  const auto stack = std::make_unique_for_overwrite<char[]>(stack_size);  // NOLINT(*-c-arrays)
  child.pid = clone(Execute, stack.get() + stack_size, CLONE_VM | CLONE_VFORK | SIGCHLD, &launch);
  if (child.pid < 0) launch.error = errno;
  if (launch.error != 0) ThrowFailureOf(launch);
  return child;
}

void Child::Resize(const wire::Fields& size) const {
  if (!has_terminal) return;
  winsize window{};
  window.ws_row = size.Number("rows").value_or(0);
  window.ws_col = size.Number("columns").value_or(0);
  ioctl(outputs[0].get(), TIOCSWINSZ, &window);
}

void Child::Signal(int signal) const {
  const pid_t foreground = has_terminal ? tcgetpgrp(outputs[0].get()) : -1;
  if (foreground > 0 && foreground != pid) killpg(foreground, signal);
  const bool is_only_for_the_job = foreground > 0 && foreground != pid && signal == SIGINT;
  if (!is_only_for_the_job) killpg(pid, signal);
}

}  // namespace agent
