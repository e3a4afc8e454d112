// For a vmm that waits for another, and ends as that one did.
#pragma once

#include <sys/wait.h>

namespace vmm {

// What a shell would report for this status from waitpid.
inline int ExitStatusOf(int wait_status) {
  constexpr int kSignalled = 128;
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : kSignalled + WTERMSIG(wait_status);
}

}  // namespace vmm
