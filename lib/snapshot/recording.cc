#include "snapshot/recording.h"

#include <algorithm>

#include "base/thread.h"

namespace kvmcore::snapshot {

Recording::~Recording() {
  const MutexLock lock(mutex_);
  closing_ = true;
  changed_.NotifyAll();
}

void Recording::SetRunning(bool running) {
  const MutexLock lock(mutex_);
  running_ = running;
  changed_.NotifyAll();
  if (!running || thread_.joinable()) return;
  thread_ = StartThread("working-set", [this] { Run(); }).value_or(std::jthread());
}

bool Recording::AwaitRunningTime(Clock::duration time) {
  const MutexLock lock(mutex_);
  while (!closing_ && time.count() > 0) {
    if (running_) {
      const Clock::time_point start = Clock::now();
      changed_.WaitUntil(mutex_, start + time);
      time -= Clock::now() - start;
    } else {
      changed_.Wait(mutex_);
    }
  }
  return !closing_;
}

// Each step is written out, since the guest may be killed at any moment.
void Recording::Run() {
  constexpr Clock::duration kFirstStep = std::chrono::milliseconds(5);
  working_set_.CountRecording();
  Clock::duration passed{};
  bool goes_on = true;
  while (goes_on && passed < time_) {
    const Clock::duration step = std::min(std::max(kFirstStep, passed / 8), time_ - passed);
    goes_on = AwaitRunningTime(step);
    passed += step;
    if (watcher_.look) watcher_.look();
    working_set_.Flush();
  }
  working_set_.EndRecording(/*ran_whole_time=*/goes_on);
  if (watcher_.stop) watcher_.stop();
}

}  // namespace kvmcore::snapshot
