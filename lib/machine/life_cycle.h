// Runs a board's vCPUs, each on a thread, from start to stop. Thread-safe. The methods are
// `Machine`'s, and are documented there.
#pragma once

#include <optional>
#include <thread>
#include <vector>

#include "arch/arch.h"
#include "base/mutex.h"
#include "kvmcore/machine/machine.h"
#include "machine/pause_gate.h"

namespace kvmcore {

class LifeCycle final : public arch::Supervisor {
 public:
  // Both outlive this. `board` has its vCPUs by the time of `Start`.
  LifeCycle(const arch::Board& board, const MachineConfig& config);
  ~LifeCycle() { Finish(StopReason::kStopped); }

  absl::Status Start();
  absl::StatusOr<StopReason> Wait();
  void Pause();
  void PauseWithoutWaiting();
  void Resume();
  MachineState state() const;
  absl::Status CheckNotStopped() const;
  bool has_threads() const;

  // Runs `task` while each vCPU stands between two instructions. Not from a vCPU's thread, and not
  // during `Start`.
  absl::Status WhileAtRest(absl::FunctionRef<absl::Status()> task);

  // Ends the run. The first outcome stands.
  void Finish(absl::StatusOr<StopReason> outcome);
  void Handle(VcpuEvent event) override;
  void HandlePanic() override { Finish(StopReason::kPanic); }
  void WhileVcpusWait(absl::FunctionRef<absl::Status()> task) override;

 private:
  bool ResetIsForAPanic() const;
  absl::Status ComeToRest();
  void RunThread(Vcpu& vcpu);
  absl::Status RunVcpu(Vcpu& vcpu);
  void Dispatch(const VcpuExit& exit);

  const arch::Board& board_;
  const MachineConfig& config_;
  PauseGate gate_;

  mutable Mutex mutex_;
  Condition changed_;
  bool started_ ABSL_GUARDED_BY(mutex_) = false;
  bool paused_ ABSL_GUARDED_BY(mutex_) = false;
  size_t live_threads_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<absl::StatusOr<StopReason>> outcome_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::jthread> threads_ ABSL_GUARDED_BY(mutex_);  // Last, so joined first.
};

}  // namespace kvmcore
