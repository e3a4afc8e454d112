// Preloaded into `vmm`, this stands for a guest that has taken it over: SIGUSR1 has it make the
// directory that INTRUDER_TARGET names, and leave.
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

namespace {

const char* const target = std::getenv("INTRUDER_TARGET");

[[gnu::constructor]] void MoveIn() {
  std::signal(SIGUSR1, [](int) { _exit(mkdir(target, 0700)); });
}

}  // namespace
