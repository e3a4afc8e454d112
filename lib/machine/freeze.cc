#include "machine/freeze.h"

namespace kvmcore {

absl::Status Freezer::Start() {
  const std::scoped_lock turn(one_at_a_time_);
  RETURN_IF_ERROR(life_.Start());
  ResumeDevicesIfRunning();
  return absl::OkStatus();
}

void Freezer::Resume() {
  life_.Resume();
  ResumeDevicesIfRunning();
}

bool Freezer::is_frozen() const {
  const MutexLock lock(mutex_);
  return frozen_;
}

void Freezer::SetFrozen(bool frozen) {
  const MutexLock lock(mutex_);
  frozen_ = frozen;
}

void Freezer::ResumeDevicesIfRunning() {
  const MutexLock lock(mutex_);
  if (!frozen_ && life_.state() == MachineState::kRunning) devices_.Resume();
}

Freeze::Freeze(Freezer& freezer) : freezer_(freezer), turn_(freezer.one_at_a_time_) {
  freezer_.SetFrozen(true);
  freezer_.life_.HoldVcpus();
  status_ = BringToRest();
}

Freeze::~Freeze() {
  freezer_.SetFrozen(false);
  freezer_.ResumeDevicesIfRunning();
  freezer_.life_.ReleaseVcpus();
}

// The vCPUs come first, because an instruction may start a request.
absl::Status Freeze::BringToRest() {
  RETURN_IF_ERROR(freezer_.life_.FinishInstructions());
  return freezer_.devices_.Suspend();
}

}  // namespace kvmcore
