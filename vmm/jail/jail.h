// Shuts this process in a directory of its own. docs/jail.md gives the steps.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <absl/status/status.h>

namespace vmm {

struct JailOptions {
  std::filesystem::path root;
  std::filesystem::path program;  // It is copied to the top of that. Empty for none.
  std::string pid_file;           // Its name there.
  uid_t user = 0;
  gid_t group = 0;
  bool shares_cache = false;

  std::filesystem::path cgroup;  // Below /sys/fs/cgroup. It is made only if it has settings.
  std::vector<std::pair<std::string, std::string>> cgroup_settings;
  std::map<int, uint64_t> resource_limits;

  std::filesystem::path network;  // A namespace to join.
  bool has_new_network = false;
  bool has_new_users = false;
  bool has_new_pids = false;
  bool waits = false;  // For a process that is in new PIDs. Otherwise the caller's ends at once.
  bool is_a_daemon = false;
};

// Call it as root, before there is any thread. It may return in a new process.
absl::Status EnterJail(const JailOptions& options);

// The steps that have files of their own.
absl::Status JoinCgroup(const JailOptions& options);
absl::Status EnterRoot(const JailOptions& options);
// In a PID namespace of its own. Saves and clones are quicker if they can read their page map.
absl::Status MountOwnProcesses(const JailOptions& options);

}  // namespace vmm
