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

std::chrono::nanoseconds Freezer::longest_freeze() const {
  const MutexLock lock(mutex_);
  return longest_freeze_;
}

void Freezer::ForgetLongestFreeze() {
  const MutexLock lock(mutex_);
  longest_freeze_ = {};
}

void Freezer::NoteFrozen() {
  const MutexLock lock(mutex_);
  frozen_ = true;
}

void Freezer::NoteThawed(std::chrono::nanoseconds after) {
  const MutexLock lock(mutex_);
  frozen_ = false;
  longest_freeze_ = std::max(longest_freeze_, after);
}

void Freezer::ResumeDevicesIfRunning() {
  const MutexLock lock(mutex_);
  if (!frozen_ && life_.state() == MachineState::kRunning) devices_.Resume();
}

Freeze::Freeze(Freezer& freezer) : freezer_(freezer), turn_(freezer.one_at_a_time_) {
  freezer_.NoteFrozen();
  // The vCPUs come first, because an instruction may start a request.
  freezer_.life_.HoldVcpus();
  status_ = freezer_.life_.FinishInstructions();
  if (status_.ok()) freezer_.devices_.Suspend();
}

Freeze::~Freeze() {
  freezer_.NoteThawed(age());
  freezer_.ResumeDevicesIfRunning();
  freezer_.life_.ReleaseVcpus();
}

}  // namespace kvmcore
