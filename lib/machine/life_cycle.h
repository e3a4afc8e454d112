// Runs a board's vCPUs, each on a thread, from start to stop. Thread-safe. A method that has the
// name of one of `Machine`'s is documented there.
#pragma once

#include <optional>
#include <thread>
#include <vector>

#include "arch/arch.h"
#include "base/event.h"
#include "base/mutex.h"
#include "kvmcore/machine/machine.h"
#include "machine/pause_gate.h"

namespace kvmcore {

class LifeCycle final : public arch::Supervisor {
 public:
  struct Options {
    uint32_t vcpus = 1;
    int kick_signal = SIGRTMIN;
    std::function<absl::Status()> on_thread_start = {};
    bool warm_reset_means_panic = false;
  };

  // `board` outlives this, and has its vCPUs by the time of `Start`.
  LifeCycle(const arch::Board& board, Options options);
  ~LifeCycle() { Finish(StopReason::kStopped); }

  absl::Status Start();
  absl::StatusOr<StopReason> Wait();
  // Returns whether `Wait` would now return at once.
  bool AwaitEnd(std::chrono::nanoseconds timeout);
  absl::StatusOr<int> StoppedDescriptor();
  void Pause();
  void PauseWithoutWaiting();
  void Resume();
  MachineState state() const;
  bool is_paused() const;  // Even before the start.
  absl::Status CheckNotStopped() const;
  bool has_threads() const;

  // Keeps the vCPUs out of the guest until a matching release, whether or not it is paused.
  void HoldVcpus() { gate_.Close(); }
  void ReleaseVcpus() { gate_.Open(); }
  // While they are held, brings each to the end of the instruction that it is in. Not from a vCPU's
  // thread, and not during `Start`.
  absl::Status FinishInstructions();

  // Ends the run. The first outcome stands.
  void Finish(absl::StatusOr<StopReason> outcome);
  void Handle(VcpuEvent event) override;
  void HandlePanic() override { Finish(StopReason::kPanic); }
  void WhileVcpusWait(absl::FunctionRef<absl::Status()> task) override;

 private:
  bool has_ended() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return outcome_ && live_threads_ == 0;
  }
  void TellIfEnded() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool ResetIsForAPanic() const;
  absl::Status FinishInstruction(Vcpu& vcpu);
  void RunThread(Vcpu& vcpu);
  absl::Status RunVcpu(Vcpu& vcpu);
  void Dispatch(const VcpuExit& exit);

  const arch::Board& board_;
  const Options options_;
  PauseGate gate_;

  mutable Mutex mutex_;
  Condition changed_;
  bool started_ ABSL_GUARDED_BY(mutex_) = false;
  bool paused_ ABSL_GUARDED_BY(mutex_) = false;
  size_t live_threads_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<absl::StatusOr<StopReason>> outcome_ ABSL_GUARDED_BY(mutex_);
  std::optional<Event> ended_ ABSL_GUARDED_BY(mutex_);         // Once someone has asked for it.
  std::vector<std::jthread> threads_ ABSL_GUARDED_BY(mutex_);  // Last, so joined first.
};

}  // namespace kvmcore
