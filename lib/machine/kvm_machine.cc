#include "machine/kvm_machine.h"

#include "machine/config_rules.h"
#include "machine/device_kinds.h"

namespace kvmcore {

// The vCPUs and devices stop before the RAM's backing does, or they would read zeros. The vCPUs are
// closed after it, since closing one waits for its asynchronous faults.
KvmMachine::~KvmMachine() {
  closing_ = true;
  Stop();
  life_.Wait().IgnoreError();
  incoming_.reset();
  devices_.reset();
  ram_.reset();
}

absl::Status KvmMachine::Start() {
  RETURN_IF_ERROR(freezer_.Start());
  if (incoming_) incoming_->NoteRunning();
  NoteIfRunning();
  return absl::OkStatus();
}

void KvmMachine::Pause() {
  life_.Pause();
  NoteIfRunning();
}

void KvmMachine::Resume() {
  {
    const MutexLock lock(resume_mutex_);
    if (!unfinished_hand_over_) freezer_.Resume();
  }
  NoteIfRunning();
}

// The lock keeps an older note from overtaking a newer one.
void KvmMachine::NoteIfRunning() {
  const MutexLock lock(running_note_mutex_);
  ram_->SetGuestRunning(state() == MachineState::kRunning);
}

absl::StatusOr<StopReason> KvmMachine::Wait() {
  absl::StatusOr<StopReason> outcome = life_.Wait();
  RETURN_IF_ERROR(ram_->CheckSource());  // It is the cause of whatever KVM had to say.
  return outcome;
}

absl::StatusOr<std::optional<StopReason>> KvmMachine::WaitFor(std::chrono::nanoseconds timeout) {
  if (!life_.AwaitEnd(timeout)) return std::nullopt;
  ASSIGN_OR_RETURN(const StopReason reason, Wait());
  return reason;
}

void KvmMachine::Stop() {
  life_.Finish(StopReason::kStopped);
  if (incoming_) incoming_->Abandon(absl::CancelledError("the machine has been stopped"));
  // Besides a vCPU, a save or a device that is being destroyed may wait for a page.
  const auto has_ended = [this] { return !life_.has_threads() && !is_copying_ && !closing_; };
  if (ram_) ram_->OnStop(has_ended);
}

absl::Status KvmMachine::SendCtrlAltDel() {
  if (!shape_.keyboard) return FailedPrecondition("the machine was made without a keyboard");
  return board_.chipset->SendCtrlAltDel();
}

absl::Status KvmMachine::SetMemoryLimit(uint64_t bytes) {
  if (!host_.swap.memory_limit) {
    return FailedPrecondition("the machine was made without a memory limit");
  }
  RETURN_IF_ERROR(CheckMemoryLimit(bytes));
  RETURN_IF_ERROR(ram_->pager()->SetLimit(bytes));
  memory_limit_ = bytes;
  return absl::OkStatus();
}

MachineConfig KvmMachine::config() const {
  GuestShape shape = shape_;
  DeviceBindings bindings;
  devices_->Describe(shape, bindings);
  if (shape.page_size == PageSize::kHuge && !ram_->has_reserved_pages()) {
    shape.page_size = PageSize::kBase;
  }

  MachineConfig config = config_;
  ApplyShape(shape, bindings, config).IgnoreError();  // Each kind can read its own records.
  if (config.memory_limit) config.memory_limit = memory_limit_;
  return config;
}

MachineStats KvmMachine::stats() const {
  MachineStats stats;
  {
    const MemoryView view = memory_.View();
    stats.slots = view.slot_count();
    stats.slot_bytes = view.total_bytes();
    stats.slot_generation = view.generation();
  }
  stats.pager = ram_->pager_stats();
  stats.disks = StatsOfDisks();
  stats.devices = devices_->stats();
  stats.latest_pause = std::chrono::ceil<std::chrono::microseconds>(freezer_.longest_freeze());
  stats.its = board_.chipset->its_stats();
  stats.its_pauses = board_.chipset->its_pauses();
  if (vm_counters_) vm_counters_->AddTo(stats.kvm_vm);
  for (const KvmCounters& counters : vcpu_counters_) counters.AddTo(stats.kvm_vcpus);
  return stats;
}

void KvmMachine::Warn(const absl::Status& warning) const {
  if (host_.on_warning) host_.on_warning(warning);
}

}  // namespace kvmcore
