#include "control/confinement.h"

#include <algorithm>
#include <ctime>

#include "base/status.h"
#include "confine/seccomp.h"

namespace kvmcore::control {
namespace {

namespace fs = std::filesystem;
using confine::FileAccess;
using confine::FileRules;

confine::Privileges PrivilegesFor(Machine& machine, bool has_socket) {
  const MachineConfig config = machine.config();
  const auto is_user = [](const NetworkConfig& network) {
    return std::holds_alternative<UserNetwork>(network.backend);
  };
  return {.api = has_socket,
          .vsock = config.vsock.has_value(),
          .user_network = std::ranges::any_of(config.networks, is_user),
          .working_set = config.kernel.empty() && machine.pager() != nullptr};
}

fs::path DirectoryOf(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

// libslirp follows resolv.conf, which is replaced and not rewritten, and so needs its directory.
fs::path ResolverDirectory() {
  std::error_code ignored;
  return DirectoryOf(weakly_canonical(fs::path("/etc/resolv.conf"), ignored));
}

// Landlock has no rule that refuses, so this allows everything beside those two. A name that is
// made later at the very top is covered only by a rule for all of `/`, which someone who works
// there, as in a container, cannot do without.
void AllowAllButTheKernels(FileRules& rules) {
  std::error_code error;
  const bool works_at_the_top = fs::current_path(error) == "/" && access("/", W_OK) == 0;
  if (works_at_the_top || !fs::exists("/proc/self", error)) {
    rules.Allow("/", FileAccess::kAll).IgnoreError();
    return;
  }
  for (fs::directory_iterator entry("/", error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path != "/proc" && path != "/sys") rules.Allow(path, FileAccess::kAll).IgnoreError();
  }
}

}  // namespace

absl::Status Confinement::BeforeSetUp(const ControlOptions& options) {
  if (!options.seccomp || !options.confine_early) {
    if (options.directories.empty() && !(options.seccomp && restartable_)) return absl::OkStatus();
    return InvalidArgument("allowed directories, and restarts under seccomp, need confine_early");
  }
  tzset();  // While its file can still be opened.
  absl::StatusOr<FileRules> rules = FileRules::Create();
  if (rules.ok()) RETURN_IF_ERROR(RestrictFiles(options, *std::move(rules)));
  if (!options.directories.empty()) RETURN_IF_ERROR(rules.status());
  // What a snapshot or a client will ask for is not yet known.
  return confine::Confine(
      {.api = true, .vsock = true, .user_network = true, .working_set = true, .set_up = true});
}

absl::Status Confinement::RestrictFiles(const ControlOptions& options, FileRules process) {
  for (const fs::path& directory : options.directories) {
    ASSIGN_OR_RETURN(allowed_.emplace_back(), process.Allow(directory, FileAccess::kAll));
  }
  const bool all_are_named = !has_socket_ && !restartable_ && !options.machine.kernel.empty();
  if (all_are_named || !options.directories.empty()) {
    AllowNamedFiles(options, process);
  } else {
    AllowAllButTheKernels(process);
  }
  AllowIfThere(process, "/proc/self/pagemap", FileAccess::kRead);

  ASSIGN_OR_RETURN(guest_threads_, FileRules::Create());
  AllowIfThere(*guest_threads_, ResolverDirectory(), FileAccess::kRead);
  ASSIGN_OR_RETURN(first_thread_, FileRules::Create());
  AllowIfThere(*first_thread_, "/", FileAccess::kRemove);  // The sockets, at the end.
  return process.Enforce();
}

void Confinement::AllowNamedFiles(const ControlOptions& options, FileRules& rules) {
  const MachineConfig& machine = options.machine;
  for (const char* device : {"/dev/kvm", "/dev/userfaultfd", "/dev/net/tun"}) {
    AllowIfThere(rules, device, FileAccess::kAll);
  }
  AllowIfThere(rules, machine.kernel, FileAccess::kRead);
  AllowIfThere(rules, machine.initrd, FileAccess::kRead);
  for (const DiskConfig& disk : machine.disks) {
    AllowIfThere(rules, disk.path, disk.read_only ? FileAccess::kRead : FileAccess::kAll);
  }
  if (machine.memory_limit) AllowIfThere(rules, machine.swap_directory, FileAccess::kAll);
  if (machine.vsock) AllowIfThere(rules, DirectoryOf(machine.vsock->socket), FileAccess::kSockets);
  if (has_socket_) AllowIfThere(rules, DirectoryOf(options.socket), FileAccess::kSockets);
  const bool may_have_network = !machine.networks.empty() || machine.kernel.empty();
  if (may_have_network) AllowIfThere(rules, ResolverDirectory(), FileAccess::kRead);
}

// Whoever needs a file that is not there will say so.
void Confinement::AllowIfThere(FileRules& rules, const fs::path& path, FileAccess access) {
  absl::StatusOr<Fd> file = rules.Allow(path, access);
  if (file.ok()) allowed_.push_back(*std::move(file));
}

absl::Status Confinement::OnGuestThread() const {
  return guest_threads_ ? guest_threads_->Enforce() : absl::OkStatus();
}

absl::Status Confinement::BeforeStart(Machine& machine) const {
  return filter_ ? confine::Confine(PrivilegesFor(machine, has_socket_)) : absl::OkStatus();
}

absl::Status Confinement::AfterSetUp() const {
  return first_thread_ && !restartable_ ? first_thread_->Enforce() : absl::OkStatus();
}

}  // namespace kvmcore::control
