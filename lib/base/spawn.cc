#include "base/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>

namespace kvmcore {
namespace {

// A descriptor whose number is among the new ones could be replaced before its own turn. So it
// gives way to a copy, which the result holds.
std::vector<Fd> MoveOutOfTheWay(std::vector<int>& descriptors) {
  const int count = static_cast<int>(descriptors.size());
  std::vector<Fd> copies;
  for (int& fd : descriptors) {
    if (fd >= 0 && fd < count) fd = copies.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, count)).get();
  }
  return copies;
}

void DescribeFiles(const SpawnRequest& request, posix_spawn_file_actions_t& actions) {
  int number = 0;
  for (const int fd : request.descriptors) {
    if (fd >= 0) {
      posix_spawn_file_actions_adddup2(&actions, fd, number);
    } else {
      posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0);
    }
    ++number;
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, number);
  if (!request.directory.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, request.directory.c_str());
  }
}

void DescribeSignals(const SpawnRequest& request, posix_spawnattr_t& attributes) {
  constexpr int kApart = POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF;
  sigset_t none;
  sigset_t all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  const int flags = POSIX_SPAWN_SETSIGMASK | (request.stands_apart ? kApart : 0);
  posix_spawnattr_setflags(&attributes, static_cast<int16_t>(flags));
}

}  // namespace

int Spawn(SpawnRequest request, pid_t& pid) {
  const std::vector<Fd> copies = MoveOutOfTheWay(request.descriptors);
  if (!std::ranges::all_of(copies, &Fd::operator bool)) return EMFILE;

  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };
  DescribeFiles(request, actions);
  DescribeSignals(request, attributes);

  std::vector<std::string>& words = request.command;
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  return posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
}

std::string LastWordsIn(const Fd& log) {
  constexpr off_t kMost = 600;
  std::string words(kMost, '\0');
  struct stat info{};
  fstat(log.get(), &info);
  const ssize_t count =
      pread(log.get(), words.data(), words.size(), std::max<off_t>(info.st_size - kMost, 0));
  words.resize(std::max<ssize_t>(count, 0));
  return std::string(absl::StripAsciiWhitespace(words));
}

}  // namespace kvmcore
