#include "mmu/hackbench/scheduler.h"

#include <utility>

namespace kvmcore::hackbench {

TaskId Scheduler::RunAt(Seconds now) {
  Task& previous = tasks_[*running_];
  previous.slice_left -= now - std::exchange(now_, now);
  if (previous.is_asleep) {
    line_.erase(running_);
  } else if (previous.slice_left <= Seconds(0)) {
    previous.slice_left = kTimeSlice;
    line_.splice(line_.end(), line_, running_);
  }
  running_ = line_.begin();
  return *running_;
}

TaskId Scheduler::Fork() {
  const auto id = static_cast<TaskId>(tasks_.size());
  tasks_.emplace_back();
  line_.insert(running_, id);
  return id;
}

void Scheduler::Wake(TaskId id) {
  if (std::exchange(tasks_[id].is_asleep, false)) line_.insert(running_, id);
}

void Scheduler::Sleep() { tasks_[*running_].is_asleep = true; }

}  // namespace kvmcore::hackbench
