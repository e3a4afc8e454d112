// Shares one CPU among tasks, and lets a task that wakes preempt the one that woke it.
// Thread-compatible.
//
// The tasks that are awake stand in a line, and the first one runs. One that is woken or forked
// goes just ahead of the running task, and so behind any that this has woken already. A task that
// has used up its time slice goes to the back.
#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <vector>

namespace kvmcore::hackbench {

using Seconds = std::chrono::duration<double>;
using TaskId = uint32_t;

class Scheduler {
 public:
  static constexpr Seconds kTimeSlice{0.1};  // Linux's, until late in 2007.

  // Moves the clock on to `now`, and returns the task that runs from then. One must be awake. At
  // first there is only task 0.
  TaskId RunAt(Seconds now);

  // These act for the running task. The child of a fork gets the next id.
  TaskId Fork();
  void Wake(TaskId id);  // If it sleeps.
  void Sleep();          // After any of the two others.

 private:
  struct Task {
    Seconds slice_left = kTimeSlice;
    bool is_asleep = false;
  };

  std::vector<Task> tasks_ = {Task()};
  std::list<TaskId> line_ = {0};
  std::list<TaskId>::iterator running_ = line_.begin();
  Seconds now_ = {};
};

}  // namespace kvmcore::hackbench
