// Follows Linux's Documentation/admin-guide/cgroup-v2.rst.
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <set>

#include "jail/jail.h"
#include "jail/system.h"

namespace vmm {
namespace {

constexpr auto kCgroups = "/sys/fs/cgroup";

// Each of its ancestors has to pass a controller down.
absl::Status MakeCgroup(const JailOptions& options) {
  struct statfs mounted{};
  if (statfs(kCgroups, &mounted) != 0 || mounted.f_type != CGROUP2_SUPER_MAGIC) {
    return kvmcore::FailedPrecondition(
        "--cgroup needs cgroup v2 on {}; kvmcore does not support v1", kCgroups);
  }
  std::set<std::string> controllers;
  for (const auto& [file, value] : options.cgroup_settings)
    controllers.insert(file.substr(0, file.find('.')));
  controllers.erase("cgroup");

  std::filesystem::path path = kCgroups;
  for (const std::filesystem::path& name : options.cgroup) {
    for (const std::string& controller : controllers) {
      RETURN_IF_ERROR(WriteText(AT_FDCWD, path / "cgroup.subtree_control", "+" + controller));
    }
    path /= name;
    if (mkdir(path.c_str(), 0755) != 0 && errno != EEXIST)
      return Did(-1, "make " + kvmcore::Quote(path.native()));
  }
  for (const auto& [file, value] : options.cgroup_settings)
    RETURN_IF_ERROR(WriteText(AT_FDCWD, path / file, value));
  return absl::OkStatus();
}

}  // namespace

absl::Status JoinCgroup(const JailOptions& options) {
  if (!options.cgroup_settings.empty()) RETURN_IF_ERROR(MakeCgroup(options));
  if (options.cgroup.empty()) return absl::OkStatus();
  return WriteText(AT_FDCWD, kCgroups / options.cgroup / "cgroup.procs", std::to_string(getpid()));
}

}  // namespace vmm
