// The jail's user may have left links in its directory. So what we need of the host's is opened
// first, and nothing is written there until it has become the root.
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "jail/jail.h"
#include "jail/system.h"

namespace vmm {
namespace {

using kvmcore::Fd;
using kvmcore::Quote;

using DeviceNumbers = std::map<std::string, dev_t>;

// Those that the host has.
DeviceNumbers FindDevices() {
  DeviceNumbers devices;
  for (const char* path :
       {"/dev/kvm", "/dev/net/tun", "/dev/null", "/dev/urandom", "/dev/userfaultfd"}) {
    struct stat info{};
    if (stat(path, &info) == 0 && S_ISCHR(info.st_mode)) devices[path] = info.st_rdev;
  }
  return devices;
}

std::string CacheOf(uid_t user) { return fmt::format("/dev/shm/kvmcore-{}", user); }

// A mount of the user's page cache, which is not attached anywhere yet.
absl::StatusOr<Fd> CloneCache(const JailOptions& options) {
  const std::string path = CacheOf(options.user);
  const bool is_new = mkdir(path.c_str(), 0700) == 0;
  if (is_new)
    RETURN_IF_ERROR(Did(lchown(path.c_str(), options.user, options.group), "make " + path));
  Fd mount(
      open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW));
  struct stat info{};
  RETURN_IF_ERROR(Did(mount ? fstat(mount.get(), &info) : -1, "share " + path));
  const bool is_its_own = S_ISDIR(info.st_mode) && info.st_uid == options.user &&
                          (info.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  if (is_its_own) return mount;
  return kvmcore::PermissionDenied("{} is not a directory that only user {} can write to", path,
                                   options.user);
}

// What the host mounts below it later still shows up, as some clients need.
absl::Status PivotTo(const std::filesystem::path& root) {
  const std::string enter = "enter " + Quote(root.native());
  RETURN_IF_ERROR(Did(unshare(CLONE_NEWNS), "make a mount namespace"));
  RETURN_IF_ERROR(Did(mount(nullptr, "/", nullptr, MS_SLAVE | MS_REC, nullptr), enter));
  RETURN_IF_ERROR(
      Did(mount(root.c_str(), root.c_str(), nullptr, MS_BIND | MS_REC, nullptr), enter));
  RETURN_IF_ERROR(Did(chdir(root.c_str()), enter));
  RETURN_IF_ERROR(Did(syscall(SYS_pivot_root, ".", "."), enter));
  RETURN_IF_ERROR(Did(umount2(".", MNT_DETACH), enter));
  return Did(chdir("/"), enter);
}

// Anything else under that name may be a link to another user's file.
absl::Status GiveDirectory(const std::string& path, const JailOptions& options) {
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST)
    return Did(-1, "make " + path + " in the jail");
  const Fd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return Did(directory ? fchown(directory.get(), options.user, options.group) : -1,
             "use " + path + " in the jail");
}

// On a file system of their own, since the directory's may allow no devices.
absl::Status MakeDevices(const DeviceNumbers& devices, const JailOptions& options) {
  RETURN_IF_ERROR(Did(mount("dev", "/dev", "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=755"),
                      "mount the jail's /dev"));
  for (const char* path : {"/dev/net", "/dev/shm"}) RETURN_IF_ERROR(GiveDirectory(path, options));
  for (const auto& [path, number] : devices) {
    RETURN_IF_ERROR(
        Did(mknod(path.c_str(), S_IFCHR | 0600, number), "make " + path + " in the jail"));
    RETURN_IF_ERROR(Did(lchown(path.c_str(), options.user, options.group), "give away " + path));
  }
  return absl::OkStatus();
}

// A copy, so that no two jails share the pages of their program.
absl::Status CopyProgram(const Fd& program, const std::string& name) {
  unlink(name.c_str());
  const Fd copy(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0));
  ssize_t count = copy ? 1 : -1;
  while (count > 0) count = sendfile(copy.get(), program.get(), nullptr, INT32_MAX);
  return Did(count < 0 ? -1 : fchmod(copy.get(), 0555), "copy " + Quote(name) + " into the jail");
}

}  // namespace

absl::Status MountOwnProcesses(const JailOptions& options) {
  RETURN_IF_ERROR(GiveDirectory("/proc", options));
  return Did(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "subset=pid"),
             "mount the jail's /proc");
}

absl::Status EnterRoot(const JailOptions& options) {
  const DeviceNumbers devices = FindDevices();
  ASSIGN_OR_RETURN(const Fd cache, options.shares_cache ? CloneCache(options) : Fd());
  Fd program;
  if (!options.program.empty()) {
    program = Fd(open(options.program.c_str(), O_RDONLY | O_CLOEXEC));
    RETURN_IF_ERROR(Did(program.get(), "read " + Quote(options.program.native())));
  }
  std::error_code error;
  create_directories(options.root, error);
  if (error)
    return kvmcore::ErrnoStatus(error.value(), "cannot make " + Quote(options.root.native()));

  RETURN_IF_ERROR(PivotTo(options.root));
  RETURN_IF_ERROR(Did(chmod("/", 0700), "close the jail to others"));
  for (const char* path : {"/", "/dev", "/run", "/var", "/var/tmp"})
    RETURN_IF_ERROR(GiveDirectory(path, options));
  RETURN_IF_ERROR(MakeDevices(devices, options));
  if (cache) {
    const std::string place = CacheOf(options.user);
    RETURN_IF_ERROR(GiveDirectory(place, options));
    RETURN_IF_ERROR(
        Did(move_mount(cache.get(), "", AT_FDCWD, place.c_str(), MOVE_MOUNT_F_EMPTY_PATH),
            "share " + place));
  }
  return program ? CopyProgram(program, options.program.filename()) : absl::OkStatus();
}

}  // namespace vmm
