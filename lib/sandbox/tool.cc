#include "sandbox/tool.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "base/spawn.h"
#include "base/status.h"

namespace kvmcore::sandbox {
namespace {

// Returns an error number.
int SpawnTool(const Tool::Launch& launch, const Fd& log, pid_t& pid) {
  SpawnRequest request = {.command = launch.command,
                          .descriptors = {launch.input, log.get(), log.get()},
                          .directory = launch.directory};
  if (const int error = Spawn(request, pid); error != ENOENT) return error;
  request.command[0].insert(0, "/usr/sbin/");  // An ordinary user's PATH lacks it.
  return Spawn(request, pid);
}

}  // namespace

absl::StatusOr<Tool> Tool::Start(const Launch& launch) {
  Fd log(memfd_create("kvmcore-tool", MFD_CLOEXEC));
  pid_t pid = 0;
  const int error = log ? SpawnTool(launch, log, pid) : errno;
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

std::string Tool::LastWords() const { return LastWordsIn(log_); }

}  // namespace kvmcore::sandbox
