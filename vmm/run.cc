#include <sys/resource.h>

#include <atomic>
#include <cstdio>

#include "commands.h"
#include "console.h"
#include "signals.h"

namespace vmm {
namespace {

int Supervise(kvmcore::Control& control, Console& console, const kvmcore::MachineConfig& base,
              const Launch& launch) {
  absl::Status status = launch(control, base);
  if (status.ok()) status = control.Serve();
  if (!status.ok()) return Fail(status);
  kvmcore::Machine* machine = control.AwaitMachine();
  if (machine == nullptr) return kSuccess;

  const absl::StatusOr<kvmcore::StopReason> reason = console.Attend(*machine);
  if (!reason.ok()) return Fail(reason.status());
  if (*reason == kvmcore::StopReason::kTripleFault) {
    std::fputs("vmm: the guest reset itself with a triple fault\n", stderr);
  }
  return kSuccess;
}

}  // namespace

int Run(kvmcore::ControlOptions options, const Launch& launch) {
  // A guest's connections can take more descriptors than the usual soft limit.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  if (options.seccomp) ReportForbiddenCalls();
  EndSignals signals;
  Console console;
  options.machine.console = console.Peer();
  options.on_stop = [&console] { console.Release(); };
  std::atomic<uint64_t> failures = 0;
  options.machine.on_device_failure = [&failures](const absl::Status& why) {
    if (++failures <= 20) Fail(why);  // A guest could otherwise fill the log.
  };
  const auto control = kvmcore::Control::Create(options);
  if (!control.ok()) return Fail(control.status());
  const std::jthread watcher = signals.Watch([&] { (*control)->Stop(); });
  const int status = Supervise(**control, console, options.machine, launch);
  (*control)->Stop();
  return status;
}

}  // namespace vmm
