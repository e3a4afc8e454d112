#include "support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "support/must.h"

namespace kvmcore {

Process::Process(std::vector<std::string> command, int input) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  std::array<Fd, 2> write_ends;
  for (int i = 0; i < 2; ++i) {
    std::array<int, 2> ends{};
    MustSucceed(pipe2(ends.data(), O_CLOEXEC), "pipe2");
    streams_[i] = Fd(ends[0]);
    write_ends[i] = Fd(ends[1]);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO + i);
  }
  if (input == kNoInput) {
    posix_spawn_file_actions_addclose(&actions, STDIN_FILENO);
  } else {
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  }
  std::vector<char*> argv(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();
  const int error =
      posix_spawnp(&pid_, command[0].c_str(), &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  Must(absl::ErrnoToStatus(error, command[0]));
}

Process::~Process() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Process::Pump() {
  if (!streams_[0] && !streams_[1]) return false;
  std::array<pollfd, 2> ready = {{{streams_[0].get(), POLLIN, 0}, {streams_[1].get(), POLLIN, 0}}};
  if (TEMP_FAILURE_RETRY(poll(ready.data(), ready.size(), 300'000)) == 0) {
    throw std::runtime_error("the process fell silent after:\n" + outcome_.out + outcome_.err);
  }
  for (int i = 0; i < 2; ++i) {
    if (ready[i].revents == 0) continue;
    std::array<char, 4096> buffer;
    const ssize_t count = MustSucceed(read(ready[i].fd, buffer.data(), buffer.size()), "read");
    (i == 0 ? outcome_.out : outcome_.err).append(buffer.data(), count);
    if (count == 0) streams_[i] = Fd();
  }
  return true;
}

void Process::AwaitOutput(std::string_view text) {
  while (outcome_.out.empty() || outcome_.out.find(text) == std::string::npos) {
    if (!Pump())
      throw std::runtime_error("the process ended after:\n" + outcome_.out + outcome_.err);
  }
}

std::string Process::AwaitLine(std::string_view start) {
  AwaitOutput(start);
  const size_t first = outcome_.out.find(start);
  while (outcome_.out.find('\n', first) == std::string::npos && Pump()) {
  }
  return outcome_.out.substr(first, outcome_.out.find('\n', first) - first);
}

std::string Process::AwaitMessage(std::string_view start) {
  const std::string& text = outcome_.err;
  while (text.find('\n', text.find(start)) == std::string::npos) {
    if (!Pump()) throw std::runtime_error("the process ended after:\n" + text);
  }
  const size_t first = text.find(start);
  return text.substr(first, text.find('\n', first) - first);
}

Outcome Process::Wait() {
  while (Pump()) {
  }
  int status = 0;
  MustSucceed(waitpid(std::exchange(pid_, 0), &status, 0), "waitpid");
  outcome_.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return outcome_;
}

}  // namespace kvmcore
