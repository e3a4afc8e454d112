// Preloaded into `vmm`, this stands for a guest that has taken over one of its threads. SIGUSR1 has
// it make the directory that INTRUDER_TARGET names, and SIGUSR2 open that file for writing. It then
// leaves, with the error number as its status.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

namespace {

const char* const target = std::getenv("INTRUDER_TARGET");

[[noreturn]] void Leave(int result) { _exit(result < 0 ? errno : 0); }

[[gnu::constructor]] void MoveIn() {
  std::signal(SIGUSR1, [](int) { Leave(mkdir(target, 0700)); });
  std::signal(SIGUSR2, [](int) { Leave(open(target, O_RDWR | O_CLOEXEC)); });
}

}  // namespace
