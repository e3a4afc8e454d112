#include "machine/life_cycle.h"

#include <utility>

#include "base/status.h"
#include "base/thread.h"

namespace kvmcore {

LifeCycle::LifeCycle(const arch::Board& board, Options options)
    : board_(board),
      options_(std::move(options)),
      gate_(options_.vcpus, [&board](size_t vcpu) { board.vcpus[vcpu]->Kick(); }) {}

absl::Status LifeCycle::Start() {
  const MutexLock lock(mutex_);
  if (std::exchange(started_, true)) {
    return FailedPrecondition("the machine was started before; create another to run again");
  }
  // Each thread opens the gate once, when it has made the ioctls that set it up.
  for (size_t i = 0; i < board_.vcpus.size(); ++i) gate_.Close();
  for (const std::unique_ptr<Vcpu>& vcpu : board_.vcpus) {
    absl::StatusOr<std::jthread> thread =
        StartThread(fmt::format("vcpu{}", vcpu->id()), [this, &vcpu] { RunThread(*vcpu); });
    if (!thread.ok()) {
      outcome_.emplace(thread.status());
      gate_.ShutDown();
      TellIfEnded();
      return thread.status();
    }
    threads_.push_back(*std::move(thread));
    ++live_threads_;
  }
  return absl::OkStatus();
}

absl::StatusOr<StopReason> LifeCycle::Wait() {
  const MutexLock lock(mutex_);
  while (live_threads_ != 0 || !outcome_) changed_.Wait(mutex_);
  return *outcome_;
}

bool LifeCycle::AwaitEnd(std::chrono::nanoseconds timeout) {
  // Adding the largest duration to the clock would overflow.
  constexpr std::chrono::nanoseconds kLongest = std::chrono::years(100);
  const auto deadline = std::chrono::steady_clock::now() + std::min(timeout, kLongest);
  const MutexLock lock(mutex_);
  while (!has_ended()) {
    if (!changed_.WaitUntil(mutex_, deadline)) break;
  }
  return has_ended();
}

absl::StatusOr<int> LifeCycle::StoppedDescriptor() {
  const MutexLock lock(mutex_);
  if (ended_ && ended_->status().ok()) return ended_->fd();
  const Event& ended = ended_.emplace();
  RETURN_IF_ERROR(ended.status());
  TellIfEnded();
  return ended.fd();
}

void LifeCycle::TellIfEnded() {
  if (!has_ended()) return;
  changed_.NotifyAll();
  if (ended_) ended_->Signal();
}

void LifeCycle::PauseWithoutWaiting() {
  const MutexLock lock(mutex_);
  if (!std::exchange(paused_, true)) gate_.Close();
}

void LifeCycle::Pause() {
  PauseWithoutWaiting();
  gate_.AwaitEmpty();  // Without the lock, so that a slow vCPU does not hold up `Stop`.
}

void LifeCycle::Resume() {
  const MutexLock lock(mutex_);
  if (std::exchange(paused_, false)) gate_.Open();
}

MachineState LifeCycle::state() const {
  const MutexLock lock(mutex_);
  if (outcome_) return MachineState::kStopped;
  if (!started_) return MachineState::kCreated;
  return paused_ ? MachineState::kPaused : MachineState::kRunning;
}

bool LifeCycle::is_paused() const {
  const MutexLock lock(mutex_);
  return paused_;
}

void LifeCycle::Finish(absl::StatusOr<StopReason> outcome) {
  const MutexLock lock(mutex_);
  if (outcome_) return;
  outcome_.emplace(std::move(outcome));
  gate_.ShutDown();
  TellIfEnded();
}

bool LifeCycle::has_threads() const {
  const MutexLock lock(mutex_);
  return live_threads_ != 0;
}

bool LifeCycle::ResetIsForAPanic() const {
  return options_.warm_reset_means_panic && board_.chipset->ResetIsWarm(board_.vcpus);
}

void LifeCycle::Handle(VcpuEvent event) {
  if (event == VcpuEvent::kPowerOff) Finish(StopReason::kPowerOff);
  if (event == VcpuEvent::kTripleFault) Finish(StopReason::kTripleFault);
  if (event == VcpuEvent::kReset) {
    Finish(ResetIsForAPanic() ? StopReason::kPanic : StopReason::kReboot);
  }
}

void LifeCycle::WhileVcpusWait(absl::FunctionRef<absl::Status()> task) {
  gate_.Close();
  gate_.AwaitEmpty();
  if (const absl::Status status = task(); !status.ok()) Finish(status);
  gate_.Open();
}

absl::Status LifeCycle::FinishInstructions() {
  const size_t threads = state() == MachineState::kCreated ? 0 : board_.vcpus.size();
  if (gate_.AwaitParked(threads)) {
    for (const auto& vcpu : board_.vcpus) RETURN_IF_ERROR(FinishInstruction(*vcpu));
  }
  return CheckNotStopped();
}

// One instruction can take several exits. An event, and not an access, shows that it has ended.
absl::Status LifeCycle::FinishInstruction(Vcpu& vcpu) {
  while (true) {
    ASSIGN_OR_RETURN(const VcpuExit exit, vcpu.FinishExit());
    Dispatch(exit);
    if (std::holds_alternative<VcpuEvent>(exit)) return absl::OkStatus();
  }
}

absl::Status LifeCycle::CheckNotStopped() const {
  return state() == MachineState::kStopped ? FailedPrecondition("the machine has stopped")
                                           : absl::OkStatus();
}

void LifeCycle::RunThread(Vcpu& vcpu) {
  if (const absl::Status status = RunVcpu(vcpu); !status.ok()) {
    Finish(WithContext(fmt::format("vCPU {}", vcpu.id()), status));
  }
  const MutexLock lock(mutex_);
  --live_threads_;
  TellIfEnded();
}

absl::Status LifeCycle::RunVcpu(Vcpu& vcpu) {
  if (options_.on_thread_start) RETURN_IF_ERROR(options_.on_thread_start());
  RETURN_IF_ERROR(vcpu.AcceptKicks(options_.kick_signal));
  gate_.Open();
  while (true) {
    const PauseGate::Passage passage = gate_.Enter(vcpu.id());
    if (passage == PauseGate::Passage::kShutDown) return absl::OkStatus();
    if (passage == PauseGate::Passage::kAfterPause) arch::NotePause(vcpu);
    const absl::StatusOr<VcpuExit> exit = vcpu.Run();
    const std::string registers = exit.ok() ? "" : arch::DescribeState(vcpu);
    // After a pager's failure, KVM may have made this exit out of zeros.
    if (!gate_.Leave(vcpu.id())) return absl::OkStatus();

    if (!exit.ok()) {
      return {exit.status().code(), std::string(exit.status().message()) + '\n' + registers};
    }
    Dispatch(*exit);
  }
}

void LifeCycle::Dispatch(const VcpuExit& exit) {
  if (const auto* mmio = std::get_if<MmioExit>(&exit)) {
    board_.mmio.Access(mmio->address.value(), mmio->is_write, mmio->data);
  } else if (const auto* io = std::get_if<PortExit>(&exit)) {
    for (size_t done = 0; done < io->data.size(); done += io->width) {
      board_.ports.Access(io->port, io->is_write, io->data.subspan(done, io->width));
    }
  } else {
    Handle(std::get<VcpuEvent>(exit));
  }
}

}  // namespace kvmcore
