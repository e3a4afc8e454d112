#include "c/vmm_process.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/await.h"
#include "base/spawn.h"
#include "c/waits.h"
#include "control/owner_line.h"
#include "sandbox/gather.h"

namespace kvmcore::c {
namespace {

using control::OwnerReport;

constexpr std::chrono::seconds kTimeToEnd(5);  // It gives itself two.

absl::StatusOr<Fd> FileOfVariables(const std::vector<std::string>& variables) {
  std::string text;
  for (const std::string& variable : variables) text += variable + '\0';
  return sandbox::FileHolding(text);
}

}  // namespace

absl::StatusOr<std::unique_ptr<VmmProcess>> VmmProcess::Start(
    std::vector<std::string> command, const std::vector<std::string>& variables) {
  command.emplace_back("--owned");
  if (!variables.empty()) command.emplace_back("--owners-env");
  ASSIGN_OR_RETURN(const Fd file_of_variables, FileOfVariables(variables));

  std::array<int, 2> ends{};
  Fd log(memfd_create("kvmcore-vmm", MFD_CLOEXEC));
  if (!log || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return ErrnoError("cannot start vmm");
  }
  Fd ours(ends[0]);
  Fd theirs(ends[1]);

  const std::string program = Quote(command[0]);
  static_assert(control::kOwnerLine == 3 && control::kOwnersVariables == 4);
  SpawnRequest request = {.command = std::move(command),
                          .descriptors = {-1, -1, log.get(), theirs.get()},
                          .stands_apart = true};
  if (file_of_variables) request.descriptors.push_back(file_of_variables.get());
  pid_t pid = 0;
  if (const int error = Spawn(request, pid)) return ErrnoStatus(error, "cannot run " + program);

  theirs = Fd();  // This also makes room for the next descriptor.
  Fd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  return std::unique_ptr<VmmProcess>(
      new VmmProcess(pid, std::move(process), std::move(ours), std::move(log)));
}

// Before it is ready it may be converting an image, with other programs and with no ear for us.
VmmProcess::~VmmProcess() {
  Stop();
  if (!is_ready_ && !EndsWithin({})) kill(-pid_, SIGTERM);
  if (!EndsWithin(kTimeToEnd)) kill(-pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

bool VmmProcess::EndsWithin(std::chrono::milliseconds time) const {
  std::array<pollfd, 1> ended = {{{process_.get(), POLLIN, 0}}};
  return poll(ended.data(), 1, 0) == 1 || AwaitGuest(ended, DeadlineAfter(time), -1).ok();
}

absl::Status VmmProcess::AwaitReady(const std::stop_token& cancel) {
  ASSIGN_OR_RETURN(const auto interruption, Interruption::Of(cancel, -1));
  std::array<pollfd, 1> report = {{{line_.get(), POLLIN, 0}}};
  RETURN_IF_ERROR(
      AwaitGuest(report, std::chrono::steady_clock::time_point::max(), interruption->fd()));

  const std::optional<OwnerReport> first = OwnerReport::Receive(line_.get(), MSG_PEEK);
  is_ready_ = first && first->kind == OwnerReport::Kind::kReady;
  if (is_ready_) {
    OwnerReport::Receive(line_.get(), 0);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(Outcome().status());
  return absl::AbortedError("the guest has stopped before it was ready");
}

void VmmProcess::Stop() {
  was_stopped_ = true;
  shutdown(line_.get(), SHUT_RDWR);
}

// The report stays on the line, which so stays readable.
absl::StatusOr<StopReason> VmmProcess::Outcome() {
  if (const auto report = OwnerReport::Receive(line_.get(), MSG_PEEK)) return report->outcome();
  if (was_stopped_) return StopReason::kStopped;

  siginfo_t end{};
  if (EndsWithin(kTimeToEnd)) waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT);
  const bool was_a_wrong_call = end.si_code == CLD_EXITED && end.si_status == 2;
  if (was_a_wrong_call) return absl::InvalidArgumentError(LastWordsIn(log_));
  const bool was_killed = end.si_code == CLD_KILLED || end.si_code == CLD_DUMPED;
  std::string message = "the guest's vmm has ended";
  if (was_killed) message += fmt::format(" on signal {}", end.si_status);
  if (const std::string words = LastWordsIn(log_); !words.empty()) message += ": " + Quote(words);
  return absl::AbortedError(message);
}

std::string VmmProcess::TakeWarnings() {
  const MutexLock lock(mutex_);
  std::string text(64_KiB, '\0');
  const ssize_t count = pread(log_.get(), text.data(), text.size(), static_cast<off_t>(log_taken_));
  text.resize(std::max<ssize_t>(count, 0));
  text.resize(text.rfind('\n') + 1);  // Whole lines only.
  log_taken_ += text.size();

  std::string warnings;
  for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    absl::ConsumePrefix(&line, "vmm: ");
    absl::ConsumePrefix(&line, "warning: ");
    warnings += std::string(line) + '\n';
  }
  return warnings;
}

}  // namespace kvmcore::c
