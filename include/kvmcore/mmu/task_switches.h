// Sequences of task switches, built in or read from a trace, for `Cr3Model`. Thread-safe.
#pragma once

#include <cstdint>
#include <istream>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

namespace kvmcore {

// `cpu` goes on with the task `next`.
struct TaskSwitch {
  uint32_t cpu = 0;
  // Each task is an address space. 0 is the idle task or a kernel thread, which borrows the last.
  uint32_t next = 0;
  uint32_t ended = 0;  // The task that is left, if it will never run again.

  bool operator==(const TaskSwitch&) const = default;
};

// An error from it ends the sequence.
using SwitchSink = absl::FunctionRef<absl::Status(const TaskSwitch&)>;

// Two tasks in turn, or hackbench as it was recorded with this many.
enum class Workload : uint8_t { kTwoTasks, kHackbench40, kHackbench200 };

// The same switches every time.
absl::Status PlayWorkload(Workload workload, SwitchSink sink);

// What a trace held.
struct TraceSummary {
  uint64_t switches = 0;
  uint64_t gaps = 0;  // Places where the tracer says that it lost events.
};

// Streams the sched_switch events of a trace as ftrace, `trace-cmd report` or `perf script` print
// it, and passes over other events. An error names its line.
absl::StatusOr<TraceSummary> PlayTrace(std::istream& trace, SwitchSink sink);

}  // namespace kvmcore
