// Runs in a Linux guest: the given number of processes pass a byte round a ring of pipes, for the
// given number of laps.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

namespace {

using Pipe = std::array<int, 2>;

bool PassOn(int from, int to, unsigned laps) {
  for (char token = 0; laps > 0; --laps) {
    if (read(from, &token, 1) != 1 || write(to, &token, 1) != 1) return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const unsigned processes = std::strtoul(argv[1], nullptr, 10);
  const unsigned laps = std::strtoul(argv[2], nullptr, 10);

  Pipe first{};
  if (pipe(first.data()) != 0) return 1;
  int from = first[0];
  for (unsigned i = 1; i < processes; ++i) {
    Pipe next{};
    if (pipe(next.data()) != 0) return 1;
    if (fork() == 0) _exit(PassOn(from, next[1], laps) ? 0 : 1);
    from = next[0];
  }
  if (write(first[1], "", 1) != 1 || !PassOn(from, first[1], laps)) return 1;
  while (wait(nullptr) > 0) {
  }
  return 0;
}
