// Follows Linux's Documentation/userspace-api/landlock.rst.
#include "confine/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/status.h"

namespace kvmcore::confine {
namespace {

constexpr uint64_t kRightsOfVersion1 = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
constexpr uint64_t kTruncate = 1 << 14;  // From version 3, which is newer than Debian 12's headers.
constexpr uint64_t kRightsToAFile =
    LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;

uint64_t RightsFor(FileAccess access) {
  constexpr uint64_t kToSockets = LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_REMOVE_FILE;
  switch (access) {
    case FileAccess::kRead:
      return LANDLOCK_ACCESS_FS_READ_FILE;
    case FileAccess::kRemove:
      return LANDLOCK_ACCESS_FS_REMOVE_FILE;
    case FileAccess::kSockets:
      return kToSockets;
    case FileAccess::kAll:
      break;
  }
  return kRightsToAFile | kToSockets | LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
         LANDLOCK_ACCESS_FS_MAKE_DIR;
}

}  // namespace

absl::StatusOr<FileRules> FileRules::Create() {
  const int64_t version =
      syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  if (version < 0) {
    return WithCure(ErrnoError("cannot use Landlock"),
                    "add landlock to lsm= on the host's kernel command line");
  }
  landlock_ruleset_attr attributes{};
  attributes.handled_access_fs = version >= 3 ? kRightsOfVersion1 | kTruncate : kRightsOfVersion1;
  Fd ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0)));
  if (!ruleset) return ErrnoError("cannot use Landlock");
  return FileRules(std::move(ruleset), attributes.handled_access_fs);
}

absl::StatusOr<Fd> FileRules::Allow(const std::filesystem::path& path, FileAccess access) {
  Fd file(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0) {
    return ErrnoError("cannot allow {}", Quote(path.native()));
  }
  landlock_path_beneath_attr rule{};
  rule.parent_fd = file.get();
  rule.allowed_access = RightsFor(access) & handled_;
  if (!S_ISDIR(info.st_mode)) rule.allowed_access &= kRightsToAFile;
  if (syscall(SYS_landlock_add_rule, ruleset_.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0) {
    return ErrnoError("cannot allow {}", Quote(path.native()));
  }
  return file;
}

absl::Status FileRules::Enforce() const {
  // A thread that is under a seccomp filter has this already, and may not ask again.
  if (syscall(SYS_landlock_restrict_self, ruleset_.get(), 0) == 0) return absl::OkStatus();
  if (errno == EPERM && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      syscall(SYS_landlock_restrict_self, ruleset_.get(), 0) == 0) {
    return absl::OkStatus();
  }
  return WithCure(ErrnoError("cannot confine this thread with Landlock"),
                  "no-seccomp runs without it");
}

}  // namespace kvmcore::confine
