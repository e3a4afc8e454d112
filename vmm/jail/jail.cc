#include "jail/jail.h"

#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "commands.h"
#include "jail/system.h"
#include "wait_status.h"

namespace vmm {
namespace {

using kvmcore::Fd;

absl::Status EnterNetwork(const JailOptions& options) {
  if (options.network.empty())
    return Did(options.has_new_network ? unshare(CLONE_NEWNET) : 0, "make a network namespace");
  const Fd network(open(options.network.c_str(), O_RDONLY | O_CLOEXEC));
  return Did(network ? setns(network.get(), CLONE_NEWNET) : -1,
             "join the network namespace " + kvmcore::Quote(options.network.native()));
}

absl::Status LimitResources(const JailOptions& options) {
  for (const auto& [resource, most] : options.resource_limits) {
    const rlimit limit = {.rlim_cur = most, .rlim_max = most};
    RETURN_IF_ERROR(
        Did(setrlimit(resource, &limit), fmt::format("set a resource limit of {}", most)));
  }
  return absl::OkStatus();
}

// Passes on each of `signals` but SIGCHLD. They are blocked.
int AwaitInmate(pid_t inmate, const sigset_t& signals) {
  int status = 0;
  while (waitpid(inmate, &status, WNOHANG) == 0) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&signals, &info);
    const bool has_it_too = info.si_code == SI_KERNEL;  // From the terminal.
    if (signal > 0 && signal != SIGCHLD && !has_it_too) kill(inmate, signal);
  }
  return ExitStatusOf(status);
}

absl::Status WritePidFile(const JailOptions& options, pid_t pid) {
  unlink(options.pid_file.c_str());
  return WriteText(AT_FDCWD, options.pid_file, std::to_string(pid), O_CREAT | O_EXCL);
}

// Returns in the process that goes on. That is a new one, if it is a daemon or has new PIDs.
absl::Status BecomeTheInmate(const JailOptions& options) {
  if (!options.has_new_pids && !options.is_a_daemon) return WritePidFile(options, getpid());
  if (options.has_new_pids) RETURN_IF_ERROR(Did(unshare(CLONE_NEWPID), "make a PID namespace"));

  sigset_t signals;
  sigset_t former;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, &former);
  const pid_t inmate = fork();
  RETURN_IF_ERROR(Did(inmate, "start a process"));
  if (inmate == 0) return Did(sigprocmask(SIG_SETMASK, &former, nullptr), "unblock signals");

  if (const absl::Status written = WritePidFile(options, inmate); !written.ok()) {
    kill(inmate, SIGKILL);
    _exit(Fail(written));
  }
  _exit(options.waits && !options.is_a_daemon ? AwaitInmate(inmate, signals) : kSuccess);
}

// In it the user has the same number as outside, and no capability.
absl::Status EnterUserNamespace(const JailOptions& options, const Fd& proc) {
  RETURN_IF_ERROR(Did(prctl(PR_SET_DUMPABLE, 1), "write our own files in /proc"));
  RETURN_IF_ERROR(Did(unshare(CLONE_NEWUSER), "make a user namespace"));
  RETURN_IF_ERROR(WriteText(proc.get(), "self/setgroups", "deny"));
  RETURN_IF_ERROR(WriteText(proc.get(), "self/uid_map", fmt::format("{0} {0} 1", options.user)));
  RETURN_IF_ERROR(WriteText(proc.get(), "self/gid_map", fmt::format("{0} {0} 1", options.group)));

  __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  return Did(syscall(SYS_capset, &header, none.data()), "give up capabilities");
}

absl::Status DropPrivileges(const JailOptions& options, const Fd& proc) {
  RETURN_IF_ERROR(Did(setgroups(0, nullptr), "leave our groups"));
  RETURN_IF_ERROR(Did(setgid(options.group), fmt::format("become group {}", options.group)));
  RETURN_IF_ERROR(Did(setuid(options.user), fmt::format("become user {}", options.user)));
  if (options.has_new_users) RETURN_IF_ERROR(EnterUserNamespace(options, proc));
  // A change of user clears this, so it comes last.
  if (options.waits && !options.is_a_daemon) prctl(PR_SET_PDEATHSIG, SIGKILL);
  return Did(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");
}

absl::Status LeaveTheTerminal() {
  RETURN_IF_ERROR(Did(setsid(), "leave the session"));
  const Fd nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    RETURN_IF_ERROR(Did(dup2(nothing.get(), fd), "open /dev/null"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status EnterJail(const JailOptions& options) {
  if (geteuid() != 0) return kvmcore::PermissionDenied("only root can make a jail");
  closefrom(STDERR_FILENO + 1);
  for (char** variable = environ; *variable != nullptr; ++variable)
    explicit_bzero(*variable, strlen(*variable));
  clearenv();
  const Fd proc(open("/proc", O_PATH | O_CLOEXEC));

  RETURN_IF_ERROR(EnterNetwork(options));
  RETURN_IF_ERROR(JoinCgroup(options));
  RETURN_IF_ERROR(EnterRoot(options));
  RETURN_IF_ERROR(BecomeTheInmate(options));
  if (options.has_new_pids) RETURN_IF_ERROR(MountOwnProcesses(options));
  RETURN_IF_ERROR(LimitResources(options));
  RETURN_IF_ERROR(DropPrivileges(options, proc));
  return options.is_a_daemon ? LeaveTheTerminal() : absl::OkStatus();
}

}  // namespace vmm
