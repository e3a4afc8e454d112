// Follows Linux's Documentation/userspace-api/seccomp_filter.rst. The process's filter has checked
// the architecture.
#include "confine/thread_filter.h"

#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/status.h"

namespace kvmcore::confine {

void ThreadFilter::Declare(Permissions& process) {
  process.Allow(SCMP_SYS(seccomp),
                {{.index = 0, .value = SECCOMP_SET_MODE_FILTER}, {.index = 1, .value = 0}});
}

ThreadFilter::ThreadFilter(const Permissions& process, const Permissions& thread) {
  std::map<int, uint32_t> actions;
  for (const Permissions::CallRule& rule : process.calls()) {
    if (rule.call >= 0 && rule.error == 0) actions[rule.call] = SECCOMP_RET_TRAP;
  }
  for (const Permissions::CallRule& rule : thread.calls()) {
    if (rule.error == 0) actions.erase(rule.call);
    if (actions.contains(rule.call)) actions[rule.call] = SECCOMP_RET_ERRNO | rule.error;
  }
  Compile(actions);
}

ThreadFilter ThreadFilter::Skipping(int call) {
  ThreadFilter filter;
  filter.Compile({{call, SECCOMP_RET_ERRNO}});
  return filter;
}

void ThreadFilter::Compile(const std::map<int, uint32_t>& actions) {
  if (actions.empty()) return;

  program_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)));
  for (const auto& [call, action] : actions) {
    program_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint32_t>(call), 0, 1));
    program_.push_back(BPF_STMT(BPF_RET | BPF_K, action));
  }
  program_.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
}

absl::Status ThreadFilter::Install() const {
  if (program_.empty()) return absl::OkStatus();
  const sock_fprog program = {.len = static_cast<uint16_t>(program_.size()),
                              .filter = const_cast<sock_filter*>(program_.data())};
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0) return absl::OkStatus();
  return WithCure(ErrnoError("cannot install a thread's seccomp filter"),
                  "no-seccomp runs without it");
}

}  // namespace kvmcore::confine
