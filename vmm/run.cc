// Sees a guest through from its launch to the process's exit.
#include <sys/resource.h>

#include <atomic>
#include <mutex>
#include <string>

#include <fmt/core.h>

#include "commands.h"
#include "console.h"
#include "deadline.h"
#include "signals.h"
#include "terminal.h"
#include "warning_ration.h"

namespace vmm {
namespace {

using kvmcore::StopReason;

// A guest's connections can take more descriptors than the usual soft limit.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

class Supervisor {
 public:
  Supervisor(kvmcore::ControlOptions options, RunExtras extras)
      : options_(std::move(options)),
        errand_(std::move(extras.errand)),
        detached_(std::move(extras.detached)),
        owner_(extras.owner),
        has_console_(!errand_ || !errand_->takes_the_streams()) {
    options_.on_stop = [this, first = options_.on_stop] {
      if (first) first();
      was_told_to_stop_ = true;
      SetDeadlineForExit();
    };
    if (has_console_) options_.machine.console = console_.Peer();
    options_.machine.on_device_failure = [this](const absl::Status& why) { Warn("", why); };
    options_.machine.on_warning = [this](const absl::Status& why) {
      Warn("warning: ", why);
      // With no API, nobody else could resume a guest that a full disk has paused.
      if (!absl::IsResourceExhausted(why) || !options_.socket.empty()) return;
      if (has_console_) console_.ResumeSoon();
      if (!has_console_) EndForWantOfRoom();
    };
  }

  int Run(const Launch& launch) {
    absl::StatusOr<std::unique_ptr<kvmcore::Control>> control = kvmcore::Control::Create(options_);
    if (!control.ok()) {
      owner_.Tell(Owner::Report::Failed(control.status()));
      return Fail(control.status());
    }
    const std::unique_ptr<Errand> errand = std::move(errand_);
    const std::jthread watcher =
        signals_.Watch([&] { (*control)->Stop(); },
                       [&](int signal) { return errand && errand->Signal(signal); }, owner_.line());
    absl::Status status = launch(**control);
    if (status.ok() && errand) status = Prepare(*errand, **control);
    if (status.ok()) status = (*control)->Serve();
    if (status.ok() && errand) Do(*errand, **control);
    if (status.ok()) status = AttendEachBoot(**control);
    status.Update(FinishOutput());
    if (!status.ok()) {
      owner_.Tell(Owner::Report::Failed(status));
      Say(std::string(status.message()));
      exit_status_ = kFailure;
    }
    messages_.Drain();
    (*control)->Stop();
    return exit_status_;
  }

 private:
  // A machine that has failed, or that we were told to stop, says more than a guest that did not
  // answer.
  absl::Status Prepare(Errand& errand, kvmcore::Control& control) {
    kvmcore::Machine* machine = control.AwaitMachine();
    absl::Status prepared = machine != nullptr ? errand.Prepare(*machine) : absl::OkStatus();
    if (!absl::IsAborted(prepared)) return prepared;
    if (const auto ended = machine->Wait(); !ended.ok()) return ended.status();
    return was_told_to_stop_ ? absl::OkStatus() : prepared;
  }

  void Do(Errand& errand, kvmcore::Control& control) {
    const auto on_begun = [&] {
      if (detached_ && !detached_->AnnounceReady()) control.Stop();
      owner_.Tell(Owner::Report::Ready());
    };
    kvmcore::Machine* machine = control.AwaitMachine();
    const std::optional<Errand::Outcome> outcome =
        machine != nullptr ? errand.Do(*machine, on_begun) : std::nullopt;
    if (!outcome) return;
    const bool was_meant_to_end = was_told_to_stop_ || machine->migration().is_handed_over;
    if (absl::IsAborted(outcome->error) && was_meant_to_end) {
      Say("the run has ended before its command did");
      exit_status_ = kFailure;
      return;
    }
    if (!outcome->error.ok()) Say(std::string(outcome->error.message()));
    exit_status_ = outcome->status;
    control.Stop();
  }

  absl::Status AttendEachBoot(kvmcore::Control& control) {
    while (kvmcore::Machine* machine = control.AwaitMachine()) {
      const absl::StatusOr<StopReason> reason =
          has_console_ ? console_.Attend(*machine, [&] { control.Stop(); }) : machine->Wait();
      if (!reason.ok()) return reason.status();
      owner_.Tell(Owner::Report::Ended(*reason));
      if (*reason == StopReason::kPanic) return absl::AbortedError("the guest's kernel panicked");
      if (*reason == StopReason::kTripleFault) Say("the guest reset itself with a triple fault");
      const kvmcore::MigrationStatus migration = machine->migration();
      const bool has_left =
          migration.stage == kvmcore::MigrationStage::kDone && !migration.is_incoming;
      if (has_left) Say("the guest has moved to another host");
      const bool rebooted = *reason == StopReason::kReboot || *reason == StopReason::kTripleFault;
      if (!rebooted || !options_.restartable) break;
      if (absl::Status restarted = control.Restart(); !restarted.ok()) return restarted;
    }
    return absl::OkStatus();
  }

  absl::Status FinishOutput() {
    Outlet& output = console_.output();
    output.Drain();
    if (output.dropped() != 0) {
      Say(fmt::format("warning: {} of the guest's output was lost, because nobody read it",
                      kvmcore::FormatSize(output.dropped())));
    }
    if (output.error() == 0) return absl::OkStatus();
    return absl::ErrnoToStatus(output.error(), "cannot write to standard output");
  }

  void Say(const std::string& message) { messages_.Write("vmm: " + message + '\n'); }

  void Warn(const std::string& prefix, const absl::Status& why) {
    const std::string warning = prefix + std::string(why.message());
    const std::scoped_lock lock(warnings_mutex_);
    if (warnings_.Take(warning, WarningRation::Clock::now())) Say(warning);
  }

  // A command's caller is waiting, and can try again.
  void EndForWantOfRoom() {
    Say("the run ends, since the host has no room for the guest's writes");
    exit_status_ = kFailure;
    SetDeadlineForExit();
  }

  void SetDeadlineForExit() {
    deadline_.Arm();
    console_.output().Hurry();
    messages_.Hurry();
  }

  // What is left undone is what a kill would leave, which every file format survives.
  [[noreturn]] void ExitAtOnce() {
    RawTerminal::RestoreIfAny();
    if (!options_.socket.empty()) unlink(options_.socket.c_str());
    if (signals_.lost_a_mapped_file()) {
      Say("a file that is mapped as the guest's memory was truncated, or cannot be read");
      exit_status_ = kFailure;
    }
    signals_.DieOfInterruption();
    _exit(exit_status_);
  }

  kvmcore::ControlOptions options_;
  std::unique_ptr<Errand> errand_;
  const std::optional<Detached> detached_;
  const Owner owner_;
  const bool has_console_;
  std::atomic<bool> was_told_to_stop_ = false;
  EndSignals signals_;
  Console console_;
  Outlet messages_{STDERR_FILENO};
  std::atomic<int> exit_status_ = kSuccess;
  std::mutex warnings_mutex_;
  WarningRation warnings_;
  Deadline deadline_{[this] { ExitAtOnce(); }};
};

}  // namespace

int Run(kvmcore::ControlOptions options, const Launch& launch, RunExtras extras) {
  RaiseDescriptorLimit();
  if (options.seccomp) ReportForbiddenCalls();
  options.confine_early = true;
  return Supervisor(std::move(options), std::move(extras)).Run(launch);
}

}  // namespace vmm
