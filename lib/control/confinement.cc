#include "control/confinement.h"

#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <ctime>

#include "base/status.h"
#include "cache/needs.h"
#include "confine/seccomp.h"
#include "control/http.h"
#include "machine/kvm_machine.h"
#include "machine/needs.h"
#include "migration/needs.h"
#include "snapshot/needs.h"

namespace kvmcore::control {
namespace {

namespace fs = std::filesystem;
using confine::FileAccess;
using confine::FileRules;

// The program around us may put its terminal in raw mode and back.
void DeclareTerminal(confine::Needs& needs) {
  using Termios2 = std::array<std::byte, 44>;  // glibc's choice from 2.42, and in no header of it.
  needs.to_run.AllowIoctls({TCGETS, TCSETS, _IOR('T', 0x2a, Termios2), _IOW('T', 0x2b, Termios2),
                            TIOCGPGRP, TIOCGWINSZ});
  needs.to_run.Allow({SCMP_SYS(getpgrp), SCMP_SYS(getpgid)});
}

// Clients name snapshots and disks.
void DeclareApi(confine::Needs& needs) {
  HttpServer::Declare(needs);
  snapshot::DeclareFiles(needs);
  cache::DeclareDirectory(needs);
  cache::DeclareForks(needs);
  migration::Declare(needs);
  needs.to_run.Allow({SCMP_SYS(access), SCMP_SYS(faccessat), SCMP_SYS(faccessat2)});
}

// Otherwise a client, a snapshot or a configuration file may yet name devices and files.
bool AllIsNamed(const ControlOptions& options) {
  return options.socket.empty() && !options.restartable && !options.machine.kernel.empty();
}

bool MayOpenAnyFile(const ControlOptions& options) {
  return !AllIsNamed(options) && options.directories.empty();
}

confine::Needs NeedsBeforeSetUp(const ControlOptions& options) {
  confine::Needs needs;
  confine::DeclareProcess(needs);
  DeclareTerminal(needs);
  DeclareApi(needs);
  if (!options.socket.empty()) needs.to_set_up.AllowSocketAt(options.socket);
  DeclareMachine(options.machine, needs);
  if (!AllIsNamed(options)) DeclareAnyMachine(needs);
  return needs;
}

confine::Permissions CallsToRun(const MachineConfig& config, bool has_socket, bool has_arrived) {
  confine::Needs needs;
  confine::DeclareProcess(needs);
  DeclareTerminal(needs);
  DeclareMachine(config, needs);
  if (has_socket) DeclareApi(needs);
  if (has_arrived) migration::Declare(needs);
  return needs.to_run;
}

// Landlock has no rule that refuses, so this allows everything beside /proc and /sys. A file that
// is made later at the very top is covered only by a rule for all of `/`. Someone who works there,
// as in a container, cannot do without that.
void AllowAllButTheKernels(FileRules& rules) {
  std::error_code error;
  const bool works_at_the_top = fs::current_path(error) == "/" && access("/", W_OK) == 0;
  if (works_at_the_top || !fs::exists("/proc/self", error)) {
    rules.Allow("/", FileAccess::kAll).IgnoreError();
    return;
  }
  rules.Allow("/", FileAccess::kSockets).IgnoreError();
  for (fs::directory_iterator entry("/", error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path != "/proc" && path != "/sys") rules.Allow(path, FileAccess::kAll).IgnoreError();
  }
}

}  // namespace

absl::Status Confinement::BeforeSetUp(const ControlOptions& options) {
  if (!options.seccomp || !options.confine_early) {
    const bool restarts_confined = options.seccomp && restartable_;
    if (options.directories.empty() && !restarts_confined) return absl::OkStatus();
    return InvalidArgument("allowed directories, and restarts under seccomp, need confine_early");
  }
  tzset();  // While its file can still be opened.

  // A machine that can restart stays under this filter, which must then not let it map code.
  confine::Needs needs = NeedsBeforeSetUp(options);
  if (MayOpenAnyFile(options) && !restartable_) {
    confine::AllowLoadingLater(needs);
  } else {
    confine::LoadNow(needs);
  }

  // We do without Landlock on a host that lacks it, unless it was asked for.
  absl::StatusOr<FileRules> rules = FileRules::Create();
  if (!options.directories.empty()) RETURN_IF_ERROR(rules.status());
  if (rules.ok()) RETURN_IF_ERROR(RestrictFiles(options, needs, *std::move(rules)));

  confine::Permissions calls = needs.to_set_up;
  calls.Add(needs.to_run);
  return confine::InstallFilter(calls);
}

absl::Status Confinement::RestrictFiles(const ControlOptions& options, const confine::Needs& needs,
                                        FileRules process) {
  AllowIfThere(process, needs.to_set_up);
  AllowIfThere(process, needs.to_run);
  for (const fs::path& output : options.outputs) {
    mknod(output.c_str(), S_IFREG | 0666, 0);  // Only a file that exists can be allowed.
    allowed_.push_back(process.Allow(output, FileAccess::kAll).value_or(Fd()));
  }
  for (const fs::path& directory : options.directories) {
    ASSIGN_OR_RETURN(allowed_.emplace_back(), process.Allow(directory, FileAccess::kAll));
  }
  if (MayOpenAnyFile(options)) AllowAllButTheKernels(process);

  ASSIGN_OR_RETURN(guest_threads_, FileRules::Create());
  AllowIfThere(*guest_threads_, needs.to_run);

  // It removes the sockets at the end.
  ASSIGN_OR_RETURN(first_thread_, FileRules::Create());
  ASSIGN_OR_RETURN(allowed_.emplace_back(), first_thread_->Allow("/", FileAccess::kRemove));
  return process.Enforce();
}

// Whoever needs a file that is not there will say so.
void Confinement::AllowIfThere(FileRules& rules, const confine::Permissions& permissions) {
  for (const auto& [path, access] : permissions.files()) {
    absl::StatusOr<Fd> file = rules.Allow(path, access);
    if (file.ok()) allowed_.push_back(*std::move(file));
  }
}

absl::Status Confinement::OnGuestThread() const {
  if (guest_threads_) RETURN_IF_ERROR(guest_threads_->Enforce());
  return vcpu_filter_.Install();
}

absl::Status Confinement::BeforeStart(Machine& machine) {
  if (!filter_) return absl::OkStatus();
  const MachineConfig config = machine.config();
  const confine::Permissions of_the_process =
      CallsToRun(config, has_socket_, machine.migration().is_incoming);
  if (!thread_filters_) return confine::InstallFilter(of_the_process);

  // A device's thread needs nothing of the API's, and a vCPU's nothing of a device's either.
  const auto filter_for = [&](const MachineConfig& served) {
    return confine::ThreadFilter(of_the_process,
                                 CallsToRun(served, /*has_socket=*/false, /*has_arrived=*/false));
  };
  vcpu_filter_ = filter_for({.kernel = config.kernel});
  const confine::ThreadFilter device_filter = filter_for(config);

  confine::Permissions with_narrowing = of_the_process;
  confine::ThreadFilter::Declare(with_narrowing);
  RETURN_IF_ERROR(confine::InstallFilter(with_narrowing));
  if (!device_filter.stops_anything()) return absl::OkStatus();
  return dynamic_cast<KvmMachine&>(machine).OnEachDevicesThread(
      [&] { return device_filter.Install(); });
}

absl::Status Confinement::AfterSetUp() const {
  return first_thread_ && !restartable_ ? first_thread_->Enforce() : absl::OkStatus();
}

}  // namespace kvmcore::control
