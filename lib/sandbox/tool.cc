#include "sandbox/tool.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>

#include "base/status.h"

namespace kvmcore::sandbox {
namespace {

// Returns an error number.
int Spawn(const Tool::Launch& launch, const Fd& log, pid_t& pid) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };
  if (launch.input >= 0) {
    posix_spawn_file_actions_adddup2(&actions, launch.input, STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  posix_spawn_file_actions_adddup2(&actions, log.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log.get(), STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  if (!launch.directory.empty())
    posix_spawn_file_actions_addchdir_np(&actions, launch.directory.c_str());
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::vector<std::string> words = launch.command;
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const int error =
      posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  if (error != ENOENT) return error;
  // An ordinary user's PATH lacks it.
  return posix_spawn(&pid, ("/usr/sbin/" + words[0]).c_str(), &actions, &attributes,
                     arguments.data(), environ);
}

}  // namespace

absl::StatusOr<Tool> Tool::Start(const Launch& launch) {
  Fd log(memfd_create("kvmcore-tool", MFD_CLOEXEC));
  pid_t pid = 0;
  const int error = log ? Spawn(launch, log, pid) : errno;
  if (error == 0) return Tool(launch.command[0], pid, std::move(log));
  if (error != ENOENT) return ErrnoStatus(error, "cannot run " + launch.command[0]);
  return FailedPrecondition("this needs {}; install Debian's package {}", launch.command[0],
                            launch.package);
}

absl::Status Tool::Run(const Launch& launch) {
  ASSIGN_OR_RETURN(Tool tool, Start(launch));
  return tool.Wait();
}

Tool::~Tool() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  Wait().IgnoreError();
}

absl::Status Tool::Wait() {
  int status = 0;
  const pid_t pid = std::exchange(pid_, 0);
  if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
    return ErrnoError("cannot wait for {}", name_);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 0) return absl::OkStatus();
  return FailedPrecondition("{} has failed: {}", name_, Quote(LastWords()));
}

std::string Tool::LastWords() const {
  constexpr off_t kMost = 600;
  std::string words(kMost, '\0');
  struct stat info{};
  fstat(log_.get(), &info);
  const ssize_t count =
      pread(log_.get(), words.data(), words.size(), std::max<off_t>(info.st_size - kMost, 0));
  words.resize(std::max<ssize_t>(count, 0));
  return std::string(absl::StripAsciiWhitespace(words));
}

}  // namespace kvmcore::sandbox
