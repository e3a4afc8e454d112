// Starts another program, with only the descriptors that it is given and no signal blocked.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "kvmcore/base/fd.h"

namespace kvmcore {

struct SpawnRequest {
  std::vector<std::string> command;  // The first is looked for in PATH, unless it has a slash.
  std::vector<int> descriptors;      // They become 0, 1 and so on. A negative one is /dev/null.
  std::filesystem::path directory = {};
  // In a session of its own and with no signal ignored, so that no terminal's signals reach it.
  bool stands_apart = false;
};

// Returns an error number.
int Spawn(SpawnRequest request, pid_t& pid);

// The end of what a program has written to a file.
std::string LastWordsIn(const Fd& log);

}  // namespace kvmcore
